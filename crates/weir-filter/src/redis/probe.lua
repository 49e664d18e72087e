-- Runs every command that the other scripts use, and returns what the server says about itself.
-- KEYS: a string and a hash, neither of which outlasts the call.
local text, hash = KEYS[1], KEYS[2]
redis.call('TIME')
redis.call('SET', text, '\1', 'PX', 1000)
redis.call('SET', text, redis.call('GET', text), 'KEEPTTL')
redis.call('APPEND', text, redis.call('GETRANGE', text, 0, 0))
redis.call('SETRANGE', text, redis.call('STRLEN', text), '\1')
redis.call('PTTL', text)
redis.call('PEXPIRE', text, 0)
-- First, so that a user who may not delete leaves nothing behind.
redis.call('HDEL', hash, 'version')
redis.call('HMGET', hash, 'version')
redis.call('HGETALL', hash)
redis.call('HSET', hash, 'version', '1')
redis.call('HDEL', hash, 'version')
return redis.call('INFO', 'server') .. redis.call('INFO', 'memory') .. redis.call('INFO', 'cluster')
