#!lua
-- Every change to a receipt. A script that fails is not rolled back, so each path checks first and
-- writes last. Results are opaque strings here, as Lua would change their numbers.
local key = KEYS[1]
local action, request_hash, owner, run_id = ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local lease_ms, lifetime_ms, result = tonumber(ARGV[5]), ARGV[6], ARGV[7]

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local version, state, holder, hash, lease_until, starts =
  unpack(redis.call('HMGET', key, 'version', 'state', 'owner', 'request_hash', 'lease_until', 'starts'))
starts = tonumber(starts) or 0

local function store(new_state, ...)
  redis.call('HSET', key, 'version', '1', 'state', new_state, 'owner', owner, 'run_id', run_id,
    'request_hash', request_hash, 'starts', starts, 'updated_at', string.format('%.0f', now),
    'lease_until', string.format('%.0f', now + lease_ms), ...)
  redis.call('PEXPIRE', key, lifetime_ms)
  return { 'yours', starts }
end

local function inspect()
  if state and hash ~= request_hash then return { 'conflict', starts } end
  if state == 'completed' then return { 'completed', starts, redis.call('HGET', key, 'result') } end
  local is_leased = (state == 'claimed' or state == 'started') and tonumber(lease_until) > now
  if is_leased and not (state == 'claimed' and holder == owner) then return { 'busy', starts } end

  if starts > 0 and action ~= 'reclaim' then
    redis.call('HSET', key, 'state', 'ambiguous')
    return { 'ambiguous', starts }
  end
  if action == 'peek' then return { 'absent', starts } end
  return store('claimed', 'start_counted', '0')
end

-- A receipt of a later release is left to a worker that understands it.
if version and version ~= '1' then return { 'busy', starts } end
if action == 'peek' or action == 'claim' or action == 'reclaim' then return inspect() end

-- An outcome is worth keeping even if its receipt has vanished.
if action == 'complete' and not state then
  starts = 1
  return store('completed', 'result', result)
end
if holder ~= owner then return { 'not_yours', starts } end
if state == 'completed' then return { action == 'complete' and 'yours' or 'not_yours', starts } end

local counted = tonumber(redis.call('HGET', key, 'start_counted'))
if action == 'start' then
  starts = starts + 1 - counted
  return store('started', 'start_counted', '1')
elseif action == 'renew' then
  return store('started')
elseif action == 'complete' then
  return store('completed', 'result', result)
elseif action == 'forsake' then
  return store('ambiguous')
end

-- Releasing takes back this owner's start, and leaves what earlier owners did.
starts = starts - counted
if starts > 0 then return store('ambiguous', 'start_counted', '0') end
redis.call('DEL', key)
return { 'yours', 0 }
