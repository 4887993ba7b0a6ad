#!lua
-- Writes what the audit trail says of one operation, unless Redis knows as much.
-- worker/redis/receipt.lua describes a receipt's fields.
local bookmark_key, key, mender, action = KEYS[1], KEYS[2], ARGV[1], ARGV[2]
local lessee, released = unpack(redis.call('HMGET', bookmark_key, 'mender', 'released'))
if lessee ~= mender then
    return 'not_yours'
end

-- A key that is no receipt of this release holds up its own runs, and is left to an operator.
local fields = redis.pcall('HMGET', key, 'version', 'state', 'starts', 'lapsed', 'stands_for')
local version, state, known, lapsed, stands_for = unpack(fields)
if fields.err or (version and version ~= '1') then
    return 'kept'
end

local function stored_result_has(text)
    return (redis.call('HGET', key, 'result') or ''):find(text, 1, true)
end

-- The very result, for a receipt that has one made from the trail.
if action == 'result' then
    local digest, result = ARGV[3], ARGV[4]
    if state ~= 'completed' or stands_for ~= digest then
        return state and 'kept' or 'absent'
    end
    local lacked_output = stored_result_has('"output_lost":true')
    redis.call('HSET', key, 'result', result)
    redis.call('HDEL', key, 'stands_for')
    return lacked_output and 'has_output' or 'written'
end

local new_state, starts, owner, run_id, request_hash, about, result, digest, overrules, updated_at,
    expires_at, lease_ms = unpack(ARGV, 3)
known, starts = tonumber(known) or 0, tonumber(starts)
local SUCCESS = '"status":"succeeded"'
local holder, stored_run_id, stored_hash, stored_about =
    unpack(redis.call('HMGET', key, 'owner', 'run_id', 'request_hash', 'about'))

local function knows_as_much()
    if new_state == 'started' or new_state == 'ambiguous' then
        return known >= starts or ((lapsed or '') .. (released or '')):find(owner, 1, true)
    elseif known ~= starts then
        return known > starts
    elseif state == 'permitted' and holder == '' then
        -- This permit was given for a stored failure, so it is later than that run's verdict.
        return new_state == 'completed' and overrules ~= '1' and not result:find(SUCCESS, 1, true)
    end
    return state == 'completed' and (overrules ~= '1' or stored_result_has(SUCCESS))
end

if knows_as_much() then
    return stands_for == digest and 'awaits_result' or 'kept'
end

-- The trail lacks the idempotency key, by which operators know a receipt.
about = stored_run_id == run_id and stored_hash == request_hash and stored_about or about
local time = redis.call('TIME')
local lease_until = new_state == 'started' and time[1] * 1000 + lease_ms or 0
redis.call('DEL', key)
redis.call('HSET', key, 'version', '1', 'state', new_state, 'owner', owner, 'starts', starts,
    'start_counted', '1', 'allowed', starts + (new_state == 'permitted' and 1 or 0),
    'doubted', new_state == 'ambiguous' and '1' or '0', 'run_id', run_id,
    'request_hash', request_hash, 'about', about, 'updated_at', updated_at,
    'lease_until', string.format('%.0f', lease_until))
if new_state == 'permitted' then
    redis.call('HSET', key, 'permit_after', starts)
end
if result ~= '' then
    redis.call('HSET', key, 'result', result)
end
if digest ~= '' then
    redis.call('HSET', key, 'stands_for', digest)
end
redis.call('PEXPIREAT', key, expires_at)
return 'written'
