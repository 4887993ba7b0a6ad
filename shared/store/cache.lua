-- Every change to the cache of builds. The index orders entries by their last use. It has no
-- #!lua line, so that a Redis which has run full still lets it delete.
-- The keys after `entry` are the same build's entries under the other signers that the caller trusts.
local index, mark, entry = KEYS[1], KEYS[2], KEYS[3]
local action, owner, lease_ms, lifetime_ms = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local entry_prefix, first, second, third = ARGV[5], ARGV[6], ARGV[7], ARGV[8]

local time = redis.call('TIME')
local now = string.format('%.0f', time[1] * 1000 + math.floor(time[2] / 1000))

local function keep(key, duration_ms)
  redis.call('PEXPIRE', key, duration_ms)
  redis.call('ZADD', index, now, key)
end

-- A key that something else has overwritten has no fields.
local function read(key, ...)
  local fields = redis.pcall('HMGET', key, ...)
  return fields.err and {} or fields
end

-- Whoever may write to the index must not get other keys, such as receipts, deleted through it.
local function drop(key)
  redis.call('ZREM', index, key)
  return key:sub(1, #entry_prefix) == entry_prefix and redis.call('UNLINK', key) or 0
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

-- Gives an entry's description if it is ready, and the owner of its lease if it is being built.
local function look(key)
  local version, state, holder, description =
    unpack(read(key, 'version', 'state', 'owner', 'description'))
  return version == '1' and state == 'ready' and description, state == 'building' and holder
end

local description, holder = look(entry)

if action == 'touch' then
  -- A busy entry is not worth a write, and so an fsync, for each use.
  if description and now - (redis.call('ZSCORE', index, entry) or 0) > 250 then
    keep(entry, lifetime_ms)
  end
  return redis.call('GET', mark)
elseif action == 'discard' then
  return description == first and drop(entry) or 0
elseif action == 'acquire' then
  local is_busy = false
  for i = 3, #KEYS do
    description, holder = look(KEYS[i])
    if description then
      keep(KEYS[i], lifetime_ms)
      return { 'ready', i - 3, description }
    end
    is_busy = is_busy or (holder and holder ~= owner)
  end
  if is_busy then return 'busy' end
  -- A lease is the entry's own expiry, so a builder that dies leaves nothing behind.
  redis.call('UNLINK', entry)
  redis.call('HSET', entry, 'version', '1', 'state', 'building', 'owner', owner, 'bytes', 0)
  keep(entry, lease_ms)
  return 'yours'
end

if holder ~= owner then return 'lost' end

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
keep(entry, action == 'commit' and lifetime_ms or lease_ms)
return 'yours'
