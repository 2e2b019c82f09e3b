-- Runs a batch of session operations as one atomic step. redis_link.py gives the rules for eras, the count and the floor.
--
-- fsmcp:sessions       sorted set: each session's id, scored by its last use in microseconds
-- fsmcp:session:<id>   hash: `record`, `owner`, `born`, `state:<adapter>`, `stamp`, `requests`, `lease:<process>`
-- fsmcp:era            hash: what era.lua sets, the `floor`, and `seen:<process>` and `chooses:<process>`, both times

local order, era = KEYS[1], KEYS[2]
local process, lease_seconds, era_name, seen_era, seen_count = ARGV[1], ARGV[2], ARGV[3], ARGV[4], tonumber(ARGV[5])
local lease = 'lease:' .. process
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
-- A lease this young may belong to a request that has ended, and whose release is still on its way.
local unsettled = now - 250e3
local NEWCOMER_WAIT, SILENCE_LIMIT = 1e6, 5e6
-- The result of an operation that should be sent again in a moment.
local WAIT = 'wait'

local name, count, inherited, floor, deadline, lossless =
  unpack(redis.call('HMGET', era, 'name', 'count', 'inherited', 'floor', 'deadline', 'lossless'))
if name ~= era_name then return redis.error_reply('NOSCRIPT Another era has begun.') end
count, inherited, floor = tonumber(count), tonumber(inherited), tonumber(floor or 0)
local floor_before = floor

-- A full store refuses a script's first write, unless that deletes, and none after it. So find out, and then go on:
-- sessions that exist are still served and ended, which takes next to no room.
local refusal = redis.pcall('HSET', era, 'name', name)
local full = type(refusal) == 'table'
if full and not refusal.err:find('OOM') then return refusal end
if full then redis.call('HDEL', era, '') end

local function need_room()
  if full then error({err = 'it is full (maxmemory)'}) end
end

local function key(id) return 'fsmcp:session:' .. id end
local function number(value) return string.format('%.0f', value) end

local function raise_count(to)
  count = to
  redis.call('HSET', era, 'count', number(count))
end

local function raise_floor(to)
  floor = math.max(floor, to)
  redis.call('HSET', era, 'floor', number(floor))
end

-- The era's fields that start with a prefix, by the process that they name.
local function processes(prefix)
  local fields, found = redis.call('HGETALL', era), {}
  for i = 1, #fields, 2 do
    if fields[i]:sub(1, #prefix) == prefix then found[fields[i]:sub(#prefix + 1)] = tonumber(fields[i + 1]) end
  end
  return found
end

local function hear_witness()
  if seen_era ~= name then
    if seen_count > inherited then raise_floor(inherited + 1) end
    redis.call('HDEL', era, 'awaited:' .. process)
  elseif seen_count > count then
    -- The store went back without a restart.
    raise_count(seen_count + 1)
    raise_floor(count)
  end
end

local function settle_doubt()
  local awaited = processes('awaited:')
  if next(awaited) and floor <= inherited then
    if now < tonumber(deadline) then return end
    if lossless ~= 'yes' then raise_floor(inherited + 1) end
  end
  for silent in pairs(awaited) do redis.call('HDEL', era, 'awaited:' .. silent) end
  redis.call('HDEL', era, 'deadline')
  deadline = false
end

local function touch(id)
  now = now + 1
  redis.call('ZADD', order, number(now), id)
end

local function drop(id)
  redis.call('ZREM', order, id)
  return redis.call('DEL', key(id))
end

local function in_use(id)
  local fields = redis.call('HGETALL', key(id))
  for i = 1, #fields, 2 do
    if fields[i]:sub(1, 6) == 'lease:' and tonumber(fields[i + 1]) > now then return true end
  end
  return false
end

-- The rule and the figures are those of requests.py.
local function with_mark(marks, mark)
  if marks == 'reused' then return marks end
  if marks:find(mark:sub(1, 13), 1, true) then return marks:find(mark, 1, true) and marks or 'reused' end
  if #marks < 16 * #mark then return marks .. mark end
  return marks:sub(1, 4 * #mark) .. marks:sub(5 * #mark + 1) .. mark
end

-- Whether a session's state can be believed: true, false or WAIT.
local function is_trusted(id, born)
  born = tonumber(born or 0)
  if born < floor then
    drop(id)
    return false
  end
  return (deadline and born <= inherited) and WAIT or true
end

local operations = {drop = drop}

local function leave(gone)
  return redis.call('HDEL', era, 'seen:' .. gone, 'chooses:' .. gone)
end

function operations.leave()
  return leave(process)
end

function operations.heartbeat()
  local others = false
  for other, seen in pairs(processes('seen:')) do
    if now - seen > SILENCE_LIMIT and not deadline then leave(other) else others = true end
  end
  if redis.call('HSET', era, 'seen:' .. process, number(now)) == 1 then
    raise_count(count + 1)
    redis.call('HSET', era, 'chooses:' .. process, number(others and now + NEWCOMER_WAIT or 0))
  end
  return 0
end

-- Returns the evicted ids.
function operations.add(id, owner, record, requests, capacity, patient)
  if redis.call('EXISTS', key(id)) == 1 then return {} end
  need_room()
  -- Bounded, so that a much lower capacity is reached over several calls instead of stalling the store.
  local excess = math.min(redis.call('ZCARD', order) + 1 - capacity, 1000)
  local evicted, rank = {}, 0
  while #evicted < excess do
    local oldest = redis.call('ZRANGE', order, rank, rank, 'WITHSCORES')
    if #oldest == 0 then break end
    if not in_use(oldest[1]) then
      table.insert(evicted, oldest[1])
    elseif patient and tonumber(oldest[2]) > unsettled then
      return WAIT
    end
    rank = rank + 1
  end
  redis.call('HSET', key(id), 'record', record, 'owner', owner, 'requests', requests, 'born', number(count))
  touch(id)
  for _, victim in ipairs(evicted) do drop(victim) end
  return evicted
end

function operations.acquire(id, owner, ...)
  local known, marks, born = unpack(redis.call('HMGET', key(id), 'owner', 'requests', 'born'))
  local trusted = known == owner and is_trusted(id, born)
  if trusted ~= true then return trusted end
  marks = marks or ''
  for _, mark in ipairs({...}) do marks = with_mark(marks, mark) end
  redis.call('HSET', key(id), lease, number(now + lease_seconds * 1e6), 'requests', marks)
  touch(id)
  return redis.call('HGETALL', key(id))
end

function operations.release(id)
  return redis.call('HDEL', key(id), lease)
end

-- Returns the newer state if it is not the expected one. The stamp tells a resent write from a rival's.
function operations.remember(id, adapter, state, expected, stamp)
  local owner, current, last, born = unpack(redis.call('HMGET', key(id), 'owner', 'state:' .. adapter, 'stamp', 'born'))
  local trusted = owner and is_trusted(id, born)
  if trusted ~= true then return trusted end
  need_room()
  if now < tonumber(redis.call('HGET', era, 'chooses:' .. process) or math.huge) then return WAIT end
  if expected and (current or '{}') ~= expected and last ~= stamp then return current or '{}' end
  redis.call('HSET', key(id), 'state:' .. adapter, state, 'stamp', stamp)
  raise_count(count + 1)
  return ''
end

function operations.count()
  return redis.call('ZCARD', order)
end

-- Uses every command that a session needs, on an id that none has.
function operations.check()
  need_room()
  redis.call('EXISTS', key(''))
  redis.call('ZCARD', order)
  redis.call('ZRANGE', order, 0, 0)
  redis.call('HGETALL', key(''))
  drop('')
  touch('')
  return drop('')
end

function operations.publish(channel, message)
  return redis.call('PUBLISH', channel, message)
end

hear_witness()
if deadline then settle_doubt() end

-- An operation that fails takes no other with it.
local results = {}
for i, operation in ipairs(cjson.decode(ARGV[6])) do
  local succeeded, result = pcall(operations[operation[1]], unpack(operation, 2))
  if succeeded then
    results[i] = result
  else
    results[i] = {err = 'ERR ' .. (type(result) == 'table' and result.err or result)}
  end
end
return {count, floor > floor_before, results}
