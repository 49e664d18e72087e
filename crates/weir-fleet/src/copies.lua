-- The copies of journals. Further KEYS: copies, owners, epochs, and one copy's three logs and its
-- files. Further ARGV: that journal's id, the caller's process, its epoch, and the operation's own.
local copies, owners, epochs, files = KEYS[3], KEYS[4], KEYS[5], KEYS[9]
local logs = { KEYS[6], KEYS[7], KEYS[8] }
local id, process, epoch = ARGV[3], ARGV[4], tonumber(ARGV[5])
local READ_BYTES, READ_RECORDS = 4 * 1024 * 1024, 4096

local function load(journal)
  local text = redis.call('HGET', copies, journal)
  return text and cjson.decode(text)
end

local function has_rows(copy)
  return copy.first[1] < copy.next[1] or copy.first[2] < copy.next[2]
end

-- The copies that the caller owns, and those whose owner has no lease.
if operation == 'list' then
  local all, live, own, orphans = redis.call('HGETALL', owners), {}, {}, {}
  for _, instance in ipairs(live_instances()) do
    live[instance] = true
  end
  for at = 1, #all, 2 do
    local journal, owner = all[at], all[at + 1]
    if owner == me then
      own[#own + 1] = journal
    elseif not live[owner] then
      local copy = load(journal)
      local has_left = redis.call('HGET', leases, owner) and 0 or 1
      orphans[#orphans + 1] = { journal, copy.database, copy.name, has_rows(copy) and 1 or 0, has_left }
    end
  end
  return { own, orphans }
end

local copy = load(id)
local last_epoch, adopted_end = string.match(redis.call('HGET', epochs, id) or '0 0', '(%d+) (%d+)')

local function save()
  redis.call('HSET', copies, id, cjson.encode(copy))
  redis.call('HSET', owners, id, me)
end

local function remove()
  redis.call('DEL', logs[1], logs[2], logs[3], files)
  redis.call('HINCRBY', meta, 'bytes', digits(0 - (copy and copy.bytes or 0)))
  redis.call('HDEL', copies, id)
  redis.call('HDEL', owners, id)
end

local function contents()
  local ranges = {}
  for log = 1, 3 do
    ranges[log] = { digits(copy.first[log]), digits(copy.next[log]) }
  end
  return { digits(copy.version), copy.whole and 1 or 0, ranges, redis.call('HKEYS', files) }
end

local function answer(verdict, value)
  return { verdict, value or false, usage() }
end

-- ARGV: a record's number. The outbox may hold the rows of any record that is released.
if operation == 'holds' then
  local holds = copy and (copy.first[1] <= tonumber(ARGV[6]) or copy.first[2] < copy.next[2])
  return answer('ok', holds and 1 or 0)
end

-- A copy with nothing to hand over is only freed. Its owner, if it returns, makes it again.
if operation == 'adopt' then
  local owner = redis.call('HGET', owners, id)
  if not copy or (owner ~= me and is_live(owner)) then
    return answer('none')
  end
  local has_files = redis.call('HLEN', files) > redis.call('HEXISTS', files, 'state/key')
  if not copy.whole or not (has_rows(copy) or has_files) then
    remove()
    return answer('none')
  end
  copy.process, copy.epoch = process, math.max(copy.epoch, tonumber(last_epoch)) + 1
  redis.call('HSET', epochs, id, digits(copy.epoch) .. ' ' .. digits(copy.next[1]))
  save()
  return answer('ok', { digits(copy.epoch), copy.database, copy.name, digits(copy.written), contents() })
end

if tonumber(last_epoch) > epoch then
  return answer('adopted', adopted_end)
end

-- ARGV: the table's database and name. To start the copy anew, also a version and the journal's end.
if operation == 'take' then
  if ARGV[8] then
    local start = math.max(tonumber(ARGV[8]), copy and copy.version + 1 or 0)
    remove()
    copy = { database = ARGV[6], name = ARGV[7], epoch = epoch, version = start, whole = false }
    copy.first, copy.next, copy.bytes, copy.written = { 0, 0, 0 }, { 0, 0, 0 }, 0, now
    if epoch > 0 then
      redis.call('HSET', epochs, id, digits(epoch) .. ' ' .. ARGV[9])
    end
  elseif not copy or not copy.whole or copy.epoch ~= epoch then
    return answer('none')
  end
  copy.process = process
  save()
  return answer('ok', contents())
end

if operation == 'remove' then
  remove()
  return answer('none')
end

if not copy or copy.process ~= process or copy.epoch ~= epoch then
  return answer('lost')
end

-- ARGV: the log's number, from 1, and the first record.
if operation == 'read_log' then
  local log, from, records, bytes = tonumber(ARGV[6]), tonumber(ARGV[7]), {}, 0
  while bytes < READ_BYTES and #records < READ_RECORDS and from + #records < copy.next[log] do
    local wanted = digits(from + #records) .. '-1'
    local entry = redis.call('XRANGE', logs[log], wanted, wanted)[1]
    if not entry then
      return answer('lost')
    end
    records[#records + 1] = entry[2][2]
    bytes = bytes + #entry[2][2]
  end
  return answer('ok', records)
end

if operation == 'read_file' then
  local content = redis.call('HGET', files, ARGV[6])
  return answer(content and 'ok' or 'lost', content)
end

-- ARGV: the base, the version, whether it is a checkpoint, and the bytes. Then for each log what is
-- released, the first record's number, the count, and the records. Then for each file its name,
-- whether it exists, and its content. All is checked before anything is written.
if operation == 'write' then
  local base, new, bytes, at, changes = tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[9]), 10, {}
  if copy.version < base then
    return answer('lost')
  elseif copy.version > new then
    return redis.error_reply('a later write has overtaken this one')
  end
  for log = 1, 3 do
    local released, first, count = tonumber(ARGV[at]), tonumber(ARGV[at + 1]), tonumber(ARGV[at + 2])
    if count > 0 and first > math.max(copy.next[log], released) then
      return answer('lost')
    end
    changes[log], at = { released, first, count, at + 3 }, at + 3 + count
  end
  for log = 1, 3 do
    local released, first, count, start = unpack(changes[log])
    if released >= copy.next[log] and released > copy.first[log] then
      redis.call('DEL', logs[log])
      copy.first[log], copy.next[log] = released, released
    elseif released > copy.first[log] then
      redis.call('XTRIM', logs[log], 'MINID', digits(released))
      copy.first[log] = released
    end
    for seq = copy.next[log], count > 0 and first + count - 1 or -1 do
      redis.call('XADD', logs[log], digits(seq) .. '-1', 'r', ARGV[start + seq - first])
      copy.next[log] = seq + 1
    end
  end
  for file = at, #ARGV, 3 do
    if ARGV[file + 1] == '1' then
      redis.call('HSET', files, ARGV[file], ARGV[file + 2])
    else
      redis.call('HDEL', files, ARGV[file])
    end
  end
  redis.call('HINCRBY', meta, 'bytes', digits(bytes - copy.bytes))
  copy.version, copy.bytes, copy.written = new, bytes, now
  copy.whole = copy.whole or ARGV[8] == '1'
  save()
  return answer('ok')
end

return redis.error_reply('unknown operation')
