-- Every change to the cache of builds. The index orders entries by their last use. It has no
-- #!lua line, so that a Redis which has run full still lets it delete.
local index, mark, entry = KEYS[1], KEYS[2], KEYS[3]
local action, owner, lease_ms, lifetime_ms = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local first, second, third = ARGV[5], ARGV[6], ARGV[7]

local time = redis.call('TIME')
local now = string.format('%.0f', time[1] * 1000 + math.floor(time[2] / 1000))

local function keep(duration_ms)
  redis.call('PEXPIRE', entry, duration_ms)
  redis.call('ZADD', index, now, entry)
end

-- A key that something else has overwritten has no fields.
local function read(key, ...)
  local fields = redis.pcall('HMGET', key, ...)
  return fields.err and {} or fields
end

local function drop(key)
  redis.call('ZREM', index, key)
  return redis.call('UNLINK', key)
end

if action == 'clear' then
  local removed = 0
  for _, key in ipairs(redis.call('ZRANGE', index, 0, -1)) do removed = removed + drop(key) end
  redis.call('SET', mark, owner)
  return removed
elseif action == 'list' then
  local rows = {}
  for _, key in ipairs(redis.call('ZRANGE', index, 0, -1)) do
    local fields = read(key, 'state', 'bytes', 'description')
    if fields[1] then
      rows[#rows + 1] = { key, fields, redis.call('ZSCORE', index, key), now + redis.call('PTTL', key) }
    end
  end
  return rows
end

local version, state, holder, description =
  unpack(read(entry, 'version', 'state', 'owner', 'description'))
local is_ready = version == '1' and state == 'ready' and description

if action == 'touch' then
  -- A busy entry is not worth a write, and so an fsync, for each use.
  if is_ready and now - (redis.call('ZSCORE', index, entry) or 0) > 250 then keep(lifetime_ms) end
  return redis.call('GET', mark)
elseif action == 'acquire' then
  if is_ready and description ~= first then
    keep(lifetime_ms)
    return { 'ready', description }
  end
  if state == 'building' and holder ~= owner then return 'busy' end
  -- A lease is the entry's own expiry, so a builder that dies leaves nothing behind.
  redis.call('UNLINK', entry)
  redis.call('HSET', entry, 'version', '1', 'state', 'building', 'owner', owner, 'bytes', 0)
  keep(lease_ms)
  return 'yours'
end

if state ~= 'building' or holder ~= owner then return 'lost' end

if action == 'release' then
  drop(entry)
  return 'yours'
elseif action == 'reserve' then
  local room, places = tonumber(second) - tonumber(first), tonumber(third) - 1
  for _, key in ipairs(redis.call('ZREVRANGE', index, 0, -1)) do
    local bytes = tonumber(read(key, 'bytes')[1])
    if not bytes then
      drop(key)
    elseif bytes > 0 then
      room, places = room - bytes, places - 1
      if room < 0 or places < 0 then drop(key) end
    end
  end
  redis.call('HSET', entry, 'bytes', first)
elseif action == 'chunk' then
  redis.call('HSET', entry, first, second)
elseif action == 'commit' then
  redis.call('HSET', entry, 'state', 'ready', 'description', first)
end
keep(action == 'commit' and lifetime_ms or lease_ms)
return 'yours'
