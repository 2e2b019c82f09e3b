-- Begins an era: see redis_link.py. KEYS: the era's hash. ARGV: the last era's name, the new one's, whether durable.
-- Called with no arguments it does nothing, and so shows only that the store still has this script.

if #ARGV == 0 then return end

local key = KEYS[1]
local fields, era = redis.call('HGETALL', key), {}
for i = 1, #fields, 2 do era[fields[i]] = fields[i + 1] end
if (era.name or '') ~= ARGV[1] then return end

local function number(value) return string.format('%.0f', value) end
local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
local inherited = tonumber(era.count or 0)
local lossless = ARGV[3] == 'yes' and era.durable == 'yes'

-- First, because a full store accepts the writes of a script that began by deleting.
redis.call('HDEL', key, 'deadline')
local witnesses, wait = 0, 3e6
for name in pairs(era) do
  if name:sub(1, 5) == 'seen:' then
    redis.call('HSET', key, 'awaited:' .. name:sub(6), 1)
    witnesses = witnesses + 1
  end
end
if era.name and (witnesses == 0 or era.deadline) then
  -- No one can vouch for the last era, or it ended before anyone had vouched for the one before it.
  redis.call('HSET', key, 'awaited:nobody', 1)
  wait = 0
end
-- The first era has only the sessions of a version that kept no count, and trusts them.
if era.name then redis.call('HSET', key, 'deadline', number(now + wait)) end
-- The count jumps to the time, to get past any that was handed out and lost.
redis.call('HSET', key, 'name', ARGV[2], 'inherited', number(inherited), 'count', number(math.max(inherited + 1, now)),
  'durable', ARGV[3], 'lossless', lossless and 'yes' or 'no')
