-- Every operation on a table's slices. proto/redis.md specifies the stored bytes.
-- KEYS: the meta key, then the slices.
-- ARGV: the operation, a definition or '', a hold in ms, the server that the caller last used or '',
-- the operation's own arguments, and a nonce. Returns this server, and the operation's result.
-- A script that stops on an error keeps its earlier writes, so every prefix of them must be safe.
local operation, definition, hold, nonce = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[#ARGV]
local last_server = ARGV[4]
local VERSION, HEADER = '\1', 24
local COLD, WARM, OVERFLOWED = 'c', 'w', 'o'

local taken = 4
local function argument()
  taken = taken + 1
  return ARGV[taken]
end

-- A restart changes the run id and a failover the replication id. Either may have lost writes.
local function identify_server()
  local replication = redis.call('INFO', 'replication')
  if not replication:find('role:master', 1, true) then
    error({ err = 'READONLY the server is a replica' })
  end
  local run = redis.call('INFO', 'server'):match('run_id:(%x+)')
  return run .. ':' .. replication:match('master_replid:(%x+)')
end

local server = identify_server()

-- Returns the epoch, a new one if anything casts doubt on the slices, and whether a hold lasts.
local function enter()
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  local meta = redis.call('HMGET', KEYS[1], 'version', 'epoch', 'definition', 'server', 'held_until')
  if meta[1] and meta[1] ~= '1' then
    error({ err = 'WEIR the filter is stored in a format version that this build cannot read' })
  end
  local epoch, held_until = meta[2], tonumber(meta[5]) or 0
  local hold_lost = hold > 0 and held_until <= now
  -- A deposed master looks untouched, but lacks what the caller has claimed on its successor.
  local moved = server ~= meta[4] or (last_server ~= '' and last_server ~= server)
  if definition == '' then definition = meta[3] or '' end
  if hold > 0 then held_until = math.max(held_until, now + hold) end
  if operation == 'cool' or not epoch or definition ~= meta[3] or moved or hold_lost then
    -- Unlike HSET, this is allowed when memory is full.
    redis.call('HDEL', KEYS[1], 'epoch')
    epoch = nonce
  end
  if epoch ~= meta[2] or held_until ~= tonumber(meta[5]) then
    redis.call('HSET', KEYS[1], 'version', '1', 'epoch', epoch, 'definition', definition,
      'server', server, 'held_until', string.format('%d', held_until))
  end
  return epoch, held_until > now
end

local epoch, held = enter()

local function header(heat, kind, incarnation)
  return VERSION .. heat .. kind .. '\0\0\0\0\0' .. epoch .. incarnation
end

-- Returns nil for a slice that is missing or stale.
local function open(key)
  local stored = redis.call('GETRANGE', key, 0, HEADER - 1)
  if stored:sub(1, 1) ~= VERSION or stored:sub(9, 16) ~= epoch then return nil end
  local length = (redis.call('STRLEN', key) - HEADER) / 8
  if length < 0 or length % 1 ~= 0 then return nil end
  return { key = key, heat = stored:sub(2, 2), kind = stored:sub(3, 3),
    incarnation = stored:sub(17, 24), length = length }
end

local function renew(slice)
  if slice.kind == 's' and slice.heat ~= OVERFLOWED then
    redis.call('PEXPIRE', slice.key, SHARD_TTL_MS)
  end
end

-- Returns false if the slice has overflowed, now or before.
local function append(slice, fingerprints)
  if slice.heat == OVERFLOWED then return false end
  slice.length = slice.length + #fingerprints / 8
  if slice.length > SLICE_MAX then
    redis.call('SET', slice.key, header(OVERFLOWED, slice.kind, slice.incarnation), 'KEEPTTL')
    return false
  end
  if #fingerprints > 0 then redis.call('APPEND', slice.key, fingerprints) end
  renew(slice)
  return true
end

local operations = {}

function operations.cool() end

function operations.exchange()
  local room, read_left = tonumber(argument()), READ_MAX
  local function exchange(key)
    local incarnation, seen, tail_max = argument(), tonumber(argument()), tonumber(argument())
    local fingerprints, mirrored = argument(), argument()
    local slice = open(key)
    if not slice then return 'absent' end
    if slice.incarnation ~= incarnation then
      seen, fingerprints = 0, fingerprints .. mirrored
    elseif slice.length < seen and slice.heat ~= OVERFLOWED then
      -- Only a rollback shortens a slice, and it may have shortened others.
      redis.call('HDEL', KEYS[1], 'epoch')
      error({ err = 'WEIR the server has lost writes' })
    end
    local tail = slice.length - seen
    if not append(slice, fingerprints) then return 'overflowed' end
    if slice.length > room then return 'unfit', slice end
    if tail > math.min(tail_max, read_left) then return 'unread', slice end
    room, read_left = room - slice.length, read_left - tail
    local from = HEADER + seen * 8
    return 'read', slice, tail > 0 and redis.call('GETRANGE', key, from, from + tail * 8 - 1)
  end
  local outcomes = {}
  for i = 2, #KEYS do
    local outcome, slice, tail = exchange(KEYS[i])
    slice = slice or { incarnation = '', length = 0 }
    outcomes[i - 1] = { outcome, slice.heat == WARM and 1 or 0, slice.incarnation, slice.length, tail or '' }
  end
  return outcomes
end

function operations.begin()
  local cold = {}
  for i = 2, #KEYS do
    local kind, ttl = argument(), argument()
    local slice = open(KEYS[i])
    if slice then
      renew(slice)
    elseif not held then
      redis.call('SET', KEYS[i], header(COLD, kind, nonce), 'PX', ttl)
      slice = { heat = COLD, incarnation = nonce }
    end
    cold[i - 1] = slice and slice.heat == COLD and slice.incarnation or ''
  end
  return cold
end

function operations.load()
  local incarnation, fingerprints, last = argument(), argument(), argument() == '1'
  local slice = open(KEYS[2])
  if not slice or slice.incarnation ~= incarnation then return 0 end
  if append(slice, fingerprints) and last then redis.call('SETRANGE', slice.key, 1, WARM) end
  return 1
end

-- APPEND reserves room ahead, and SET does not. A shard would only grow again.
function operations.compact()
  local slice = open(KEYS[2])
  if slice and slice.kind ~= 's' then
    redis.call('SET', slice.key, redis.call('GET', slice.key), 'KEEPTTL')
  end
end

return { server, operations[operation]() or 0 }
