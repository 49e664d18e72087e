-- Heartbeats and messages. Further KEYS: reports, pauses, and what each inbox's name starts with.
local reports, pauses, inbox = KEYS[3], KEYS[4], KEYS[5]
local INBOX_LIFE_MS = 60000

-- ARGV: the report, whether to renew the lease, and then a scope and a value for each pause.
-- A value starts with its time, in a fixed width, so the later one sorts higher.
if operation == 'beat' then
  local had_lease = is_live(me) and 1 or 0
  redis.call('HSET', reports, me, digits(now) .. ' ' .. ARGV[3])
  if ARGV[4] == '1' then
    redis.call('HSET', leases, me, digits(now))
  else
    redis.call('HDEL', leases, me)
  end
  for at = 5, #ARGV, 2 do
    if ARGV[at + 1] > (redis.call('HGET', pauses, ARGV[at]) or '') then
      redis.call('HSET', pauses, ARGV[at], ARGV[at + 1])
    end
  end
  local all = redis.call('HGETALL', reports)
  return { digits(now), had_lease, live_instances(), all, redis.call('HGETALL', pauses), usage() }
end

-- ARGV: the message, and its recipients. Without any, it goes to all others that are live.
if operation == 'post' then
  local recipients = { unpack(ARGV, 4) }
  if #recipients == 0 then
    for _, instance in ipairs(live_instances()) do
      if instance ~= me then
        recipients[#recipients + 1] = instance
      end
    end
  end
  for _, instance in ipairs(recipients) do
    redis.call('RPUSH', inbox .. instance, ARGV[3])
    redis.call('PEXPIRE', inbox .. instance, INBOX_LIFE_MS)
  end
  return recipients
end

-- ARGV: an instance. Only the instance itself may give up a lease that runs.
if operation == 'forget' then
  if ARGV[3] ~= me and is_live(ARGV[3]) then
    return 0
  end
  redis.call('HDEL', leases, ARGV[3])
  return redis.call('HDEL', reports, ARGV[3])
end

return redis.error_reply('unknown operation')
