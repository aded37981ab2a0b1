#!lua flags=allow-oom
-- Gives up a turn that led to no commit.
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end
