-- Every change to the blob store. It has no #!lua line, so that a Redis which has run full still
-- lets it delete.
--
--   a blob     version, size, cost, ready, and its chunks in the fields 0, 1 and so on
--   the index  SCOPE:DIGEST of each blob, scored by the time until which it is kept in any case
--   the terms  budget and keep_ms, and the cost of all blobs together as used
local terms, index, key = KEYS[1], KEYS[2], KEYS[3]
local action, member, keep_ms, first, second, third = unpack(ARGV)

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function keep(duration_ms)
  redis.call('ZADD', index, 'GT', string.format('%.0f', now + duration_ms), member)
end

-- An upload that breaks off gives its room back soon.
local function keep_while_sent() keep(600000) end

if action == 'now' then
  return now
elseif action == 'add_artifact' then
  local version = redis.call('HINCRBY', key, 'newest', 1)
  redis.call('HSET', key, 'version', '1', version, first)
  redis.call('HDEL', key, version - tonumber(second))
  redis.call('PEXPIRE', key, keep_ms, 'NX')
  redis.call('PEXPIRE', key, keep_ms, 'GT')
  -- A delayed request may wait for the newest version, whichever that is by then.
  local wanted_until = redis.call('HGET', key, 'wanted_until')
  if wanted_until then redis.call('ZADD', index, 'XX', 'GT', wanted_until, third) end
  return version
elseif action == 'find_artifact' then
  local newest, wanted_until = unpack(redis.call('HMGET', key, 'newest', 'wanted_until'))
  if not newest then return false end
  redis.call('PEXPIRE', key, keep_ms, 'GT')
  if first == '0' and now + keep_ms > (tonumber(wanted_until) or 0) then
    redis.call('HSET', key, 'wanted_until', string.format('%.0f', now + keep_ms))
  end
  return redis.call('HGET', key, first == '0' and newest or first)
end

local size, cost, ready = unpack(redis.call('HMGET', key, 'size', 'cost', 'ready'))

if action == 'drop' or action == 'withdraw' then
  if action == 'withdraw' and redis.call('HLEN', key) > 3 then return 0 end
  local kept_until = redis.call('ZSCORE', index, member)
  if first ~= '' and kept_until and tonumber(kept_until) >= tonumber(first) then return 0 end
  redis.call('UNLINK', key)
  redis.call('ZREM', index, member)
  if cost then redis.call('HINCRBY', terms, 'used', '-' .. cost) end
  return 1
elseif action == 'find' then
  if ready and keep_ms ~= '0' then keep(keep_ms) end
  return ready and size
elseif action == 'offer' then
  if not size then
    local used = tonumber(redis.call('HGET', terms, 'used')) or 0
    if used + tonumber(second) > tonumber(third) then return 'full' end
    redis.call('HSET', key, 'version', '1', 'size', first, 'cost', second)
    redis.call('HINCRBY', terms, 'used', second)
  end
  if ready then keep(keep_ms) else keep_while_sent() end
  return ready and 'present' or 'wanted'
end

-- A chunk. Whoever else sends this blob meanwhile sends the same bytes.
if not size then return 'gone' end
if not ready then
  redis.call('HSET', key, first, second)
  if third == 'last' and redis.call('HLEN', key) == tonumber(first) + 4 then
    redis.call('HSET', key, 'ready', '1')
    redis.call('ZREM', index, member)
    ready = true
  elseif third == 'last' then
    return 'gone'
  end
end
if ready then keep(keep_ms) else keep_while_sent() end
return 'stored'
