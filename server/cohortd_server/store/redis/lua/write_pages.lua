-- Brings the pages up to the latest commit, so that the next checkpoint has less to do.
-- Many pages come in several calls. Each leaves a mark for the next, as a failover between them can lose one.
local sequence, paged, mark_before, mark_after, plan = unpack(cmsgpack.unpack(ARGV[1]))

if not is_at(ARGV[2], paged) then return false end
if mark_before ~= '' and redis.call('HGET', head, 'paging') ~= mark_before then return false end
carry_out(plan, 3)
if mark_after ~= '' then
  redis.call('HSET', head, 'paging', mark_after)
else
  redis.call('HSET', head, 'paged', sequence)
  redis.call('HDEL', head, 'paging')
end
return true
