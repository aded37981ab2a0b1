-- Appends one commit to a population's log, if it was decided on the latest state.
-- Redis cannot roll a script back, so every check comes before the first write.
local head, log, turn, next_turn, receipts = unpack(KEYS, 1, 5)
local format, replica, previous_token, token, sequence, valid_until, request_key, entry = unpack(ARGV, 1, 8)

if request_key ~= '' and redis.call('HEXISTS', receipts, request_key) == 1 then return false end
if (redis.call('HGET', head, 'token') or '') ~= previous_token then return false end
local holder = redis.call('GET', turn)
if holder and holder ~= replica then return false end
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if valid_until ~= '0' and now >= tonumber(valid_until) then return false end

-- Keeps a hash within a budget of bytes by dropping its oldest fields, but never the newest.
local function archive(hash, order, counter, budget, field, value)
  local overhead = 128
  local before = redis.call('HSTRLEN', hash, field)
  if redis.call('HSET', hash, field, value) == 1 then
    redis.call('RPUSH', order, field)
    before = -overhead
  end
  local size = redis.call('HINCRBY', head, counter, #value - before)
  while size > tonumber(budget) and redis.call('LLEN', order) > 1 do
    local oldest = redis.call('LPOP', order)
    size = redis.call('HINCRBY', head, counter, -redis.call('HSTRLEN', hash, oldest) - overhead)
    redis.call('HDEL', hash, oldest)
  end
end

redis.call('XADD', log, sequence .. '-0', string.format('%d', now), entry)
redis.call('HSET', head, 'format', format, 'sequence', sequence, 'token', token)
-- The other arguments are commands: a name, a position in KEYS, a count, and that many arguments.
local at = 9
while at <= #ARGV do
  local command, key, last = ARGV[at], KEYS[tonumber(ARGV[at + 1])], at + 2 + ARGV[at + 2]
  if command == 'ARCHIVE' then
    archive(key, KEYS[tonumber(ARGV[at + 3])], unpack(ARGV, at + 4, last))
  else
    redis.call(command, key, unpack(ARGV, at + 3, last))
  end
  at = last + 1
end

if holder then
  local waiting = redis.call('GETDEL', next_turn)
  if waiting then redis.call('SET', turn, waiting, 'PX', 50) else redis.call('DEL', turn) end
end
return now
