-- The queue for a table's lease: a hash from owner to "1 <place> <lapses at, in ms>".
-- The owner with the lowest place has the turn.
-- KEYS: the queue. ARGV: the owner, and the lease's time to live in ms, or 0 to leave.
local queue, owner, ttl = KEYS[1], ARGV[1], tonumber(ARGV[2])
if ttl == 0 then
  redis.call('HDEL', queue, owner)
  return 0
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local entries = redis.call('HGETALL', queue)
local own, first, last = nil, math.huge, 0
for i = 1, #entries, 2 do
  local place, lapses = entries[i + 1]:match('^1 (%d+) (%d+)$')
  if not place or tonumber(lapses) <= now then
    redis.call('HDEL', queue, entries[i])
  else
    place = tonumber(place)
    first, last = math.min(first, place), math.max(last, place)
    if entries[i] == owner then own = place end
  end
end

own = own or last + 1
local granted = own <= first
if not granted then ttl = WAITER_TTL_MS end
redis.call('HSET', queue, owner, string.format('1 %d %d', own, now + ttl))
if redis.call('PTTL', queue) < ttl then redis.call('PEXPIRE', queue, string.format('%d', ttl)) end
return granted and 1 or 0
