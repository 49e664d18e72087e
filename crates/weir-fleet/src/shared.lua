-- The start of both scripts. KEYS: meta, leases, and the script's own. ARGV: the operation, the
-- caller's instance id, and the operation's own.
local meta, leases = KEYS[1], KEYS[2]
local operation, me = ARGV[1], ARGV[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function digits(number)
  return string.format('%.0f', number)
end

-- A script that has begun to write may go on when Redis is full. Admission bounds what it writes,
-- and a full Redis must still let delivery free a copy.
redis.call('HDEL', meta, 'none')
local version = redis.call('HGET', meta, 'version')
if not version then
  redis.call('HSET', meta, 'version', '1')
elseif version ~= '1' then
  return redis.error_reply('the keys of the fleet have version ' .. version .. ': upgrade weir')
end

local function is_live(instance)
  return now - tonumber(redis.call('HGET', leases, instance) or 0) < LEASE_MS
end

local function live_instances()
  local all, live = redis.call('HGETALL', leases), {}
  for at = 1, #all, 2 do
    if now - tonumber(all[at + 1]) < LEASE_MS then
      live[#live + 1] = all[at]
    end
  end
  return live
end

-- What the caller needs to work out its room, and whether to wait for a replica.
local function usage()
  local memory = redis.call('INFO', 'memory')
  local _, replicas = string.gsub(redis.call('INFO', 'replication'), ',state=online', '')
  return {
    redis.call('HGET', meta, 'bytes') or '0',
    string.match(memory, 'used_memory:(%d+)') or '0',
    string.match(memory, 'maxmemory:(%d+)') or '0',
    string.match(memory, 'maxmemory_policy:([%w-]+)') or '',
    #live_instances(),
    replicas,
  }
end

