-- Sets each key unless it exists, and returns the values that stand. An empty value only reads.
-- KEYS: the memos. ARGV: their time to live in ms, or '' for no end, then a value for each.
local VERSION = '\1'
local standing = {}
for i, key in ipairs(KEYS) do
  local stored = redis.call('GET', key)
  if not stored and ARGV[i + 1] == '' then
    stored = VERSION
  elseif not stored then
    stored = VERSION .. ARGV[i + 1]
    if ARGV[1] == '' then
      redis.call('SET', key, stored)
    else
      redis.call('SET', key, stored, 'PX', ARGV[1])
    end
  elseif stored:sub(1, 1) ~= VERSION then
    return redis.error_reply('WEIR a memo is stored in a format version that this build cannot read')
  end
  standing[i] = stored:sub(2)
end
return standing
