-- Every change to a workspace's head but the commit, which is in the receipts' script. It has no
-- #!lua line, so that a Redis which has run full still lets it read and delete.
--
--   state                 live or expired
--   revision, listing     how often it has changed, and the digest of what it holds now
--   owner, lease_until    of the run that holds it. An owner stays until another comes
--   pending               the listing that the owner is about to commit
--   ttl_ms, most_ttl_ms   how long it may lie unused: by its creator's wish, and by policy
--   pinned                1 if its last run had it in a folder of the host, and so has no listing
--   sandbox               names the sandbox that was kept alive for it, until a run has done without
local key, index = KEYS[1], KEYS[2]
local action, tenant, name, ttl_ms, owner, argument, pinned, sandbox = unpack(ARGV)
local REMEMBERED_MS = 365 * 86400000

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function text(number) return string.format('%.0f', number) end
local function get(field) return redis.call('HGET', key, field) end

local function answer(word)
  local fields = redis.call('HMGET', key, 'state', 'tenant', 'name', 'revision', 'listing',
    'pending', 'bytes', 'entries', 'created_at', 'used_at', 'expires_at')
  local is_in_use = (tonumber(get('lease_until')) or 0) > now and 1 or 0
  return { word, fields, is_in_use, get('pinned'), get('sandbox') }
end

-- It never expires under a run.
local function use(lease_ms)
  local most = tonumber(get('most_ttl_ms'))
  local ttl = tonumber(get('ttl_ms')) or most or tonumber(argument)
  local until_ms = math.max(now + lease_ms, tonumber(get('lease_until')) or 0)
  until_ms = math.max(until_ms, now + math.min(ttl, most or ttl))
  redis.call('HSET', key, 'used_at', text(now), 'expires_at', text(until_ms))
  redis.call('PEXPIREAT', key, text(until_ms + REMEMBERED_MS))
end

local function start_afresh()
  redis.call('DEL', key)
  redis.call('HSET', key, 'version', '1', 'state', 'live', 'tenant', tenant, 'name', name,
    'revision', 0, 'bytes', 0, 'entries', 0, 'created_at', text(now))
  redis.call('SADD', index, key)
end

local state = get('state')
if state and get('version') ~= '1' then return answer('later_release') end
if state == 'live' and tonumber(get('expires_at')) <= now then
  state = 'expired'
  redis.call('HDEL', key, 'listing', 'pending', 'owner', 'lease_until')
  redis.call('HSET', key, 'state', state, 'bytes', 0, 'entries', 0)
end

if action == 'find' then
  if not state then redis.call('SREM', index, key) end
  return answer('found')
elseif action == 'delete' then
  local was = answer('found')
  redis.call('DEL', key)
  redis.call('SREM', index, key)
  return was
elseif action == 'create' or action == 'touch' then
  local is_new = action == 'create' and state ~= 'live'
  if is_new then start_afresh() end
  if is_new or state == 'live' then
    if ttl_ms ~= '0' then redis.call('HSET', key, 'ttl_ms', ttl_ms) end
    use(0)
  end
  return answer(is_new and 'created' or 'found')
elseif action == 'acquire' then
  if state == 'expired' then return answer('expired') end
  if get('owner') ~= owner and (tonumber(get('lease_until')) or 0) > now then return answer('busy') end
  if not state then start_afresh() end
  redis.call('HDEL', key, 'pending')
  redis.call('HSET', key, 'owner', owner, 'pinned', pinned == '1' and 1 or 0)
end

if get('owner') ~= owner then return answer('lost') end
if sandbox == 'none' then
  redis.call('HDEL', key, 'sandbox')
elseif sandbox and sandbox ~= '' then
  redis.call('HSET', key, 'sandbox', sandbox)
end
if action == 'announce' then
  redis.call('HSET', key, 'pending', argument)
elseif action == 'release' then
  redis.call('HDEL', key, 'owner', 'lease_until', 'pending')
  redis.call('HSET', key, 'most_ttl_ms', ttl_ms)
  use(0)
else
  redis.call('HSET', key, 'most_ttl_ms', ttl_ms, 'lease_until', text(now + argument))
  use(tonumber(argument))
end
return answer(state and 'yours' or 'created')
