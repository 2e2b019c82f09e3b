-- Runs a batch of session operations as one atomic step. ARGV: the replica's name, its lease in seconds, the batch.
--
-- fsmcp:sessions       sorted set: each session's id, scored by its last use in microseconds
-- fsmcp:session:<id>   hash: `record`, `owner`, `state:<adapter>`, `stamp`, `requests`, and `lease:<replica>`

local order = KEYS[1]
local lease = 'lease:' .. ARGV[1]
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
-- A lease this young may belong to a request that has ended, and whose release is still on its way.
local unsettled = now - 250e3

local function key(id) return 'fsmcp:session:' .. id end
local function number(value) return string.format('%.0f', value) end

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

local operations = {drop = drop}

-- Returns the evicted ids, or nil when a patient caller should try again in a moment.
function operations.add(id, owner, record, requests, capacity, patient)
  if redis.call('EXISTS', key(id)) == 1 then return {} end
  -- Bounded, so that a much lower capacity is reached over several calls instead of stalling the store.
  local excess = math.min(redis.call('ZCARD', order) + 1 - capacity, 1000)
  local evicted, rank = {}, 0
  while #evicted < excess do
    local oldest = redis.call('ZRANGE', order, rank, rank, 'WITHSCORES')
    if #oldest == 0 then break end
    if not in_use(oldest[1]) then
      table.insert(evicted, oldest[1])
    elseif patient and tonumber(oldest[2]) > unsettled then
      return false
    end
    rank = rank + 1
  end
  redis.call('HSET', key(id), 'record', record, 'owner', owner, 'requests', requests)
  touch(id)
  for _, victim in ipairs(evicted) do drop(victim) end
  return evicted
end

function operations.acquire(id, owner, ...)
  local known, marks = unpack(redis.call('HMGET', key(id), 'owner', 'requests'))
  if known ~= owner then return false end
  marks = marks or ''
  for _, mark in ipairs({...}) do marks = with_mark(marks, mark) end
  redis.call('HSET', key(id), lease, number(now + ARGV[2] * 1e6), 'requests', marks)
  touch(id)
  return redis.call('HGETALL', key(id))
end

function operations.release(id)
  return redis.call('HDEL', key(id), lease)
end

-- Returns the newer state if it is not the expected one. The stamp tells a resent write from a rival's.
function operations.remember(id, adapter, state, expected, stamp)
  local owner, current, last = unpack(redis.call('HMGET', key(id), 'owner', 'state:' .. adapter, 'stamp'))
  if not owner then return false end
  if expected and (current or '{}') ~= expected and last ~= stamp then return current or '{}' end
  redis.call('HSET', key(id), 'state:' .. adapter, state, 'stamp', stamp)
  return ''
end

function operations.count()
  return redis.call('ZCARD', order)
end

function operations.publish(channel, message)
  return redis.call('PUBLISH', channel, message)
end

local results = {}
for i, operation in ipairs(cjson.decode(ARGV[3])) do
  results[i] = operations[operation[1]](unpack(operation, 2))
end
return results
