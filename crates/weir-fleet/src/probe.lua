-- Runs the commands that the fleet's scripts add to the filter's, and describes the server.
-- KEYS: one that does not outlast the call.
local key = KEYS[1]
redis.call('DEL', key)
redis.call('HINCRBY', key, 'field', 1)
redis.call('HGET', key, 'field')
redis.call('HEXISTS', key, 'field')
redis.call('HLEN', key)
redis.call('HKEYS', key)
redis.call('DEL', key)
redis.call('RPUSH', key, '')
redis.call('DEL', key)
redis.call('XADD', key, '1-1', 'r', '')
redis.call('XRANGE', key, '-', '+')
redis.call('XTRIM', key, 'MAXLEN', 0)
redis.call('DEL', key)
local info = ''
for _, section in ipairs({ 'server', 'memory', 'cluster', 'persistence', 'replication' }) do
  info = info .. redis.call('INFO', section)
end
return info
