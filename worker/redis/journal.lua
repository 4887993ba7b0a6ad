#!lua flags=allow-oom
-- A partition's handover is a hash: `holder`, which names its owner and stays if the owner dies;
-- `taken_ms`, when that owner took it, by its own clock; `notes`; and a count of deaths for each
-- record that is watched, under OFFSET:FINGERPRINT.
-- worker/core/kept.h describes the fields of the records that earlier owners are still running.
-- The second key is a hash of positions, by partition. It never expires.
local key, action, lifetime_ms, first, second = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local COPY_PLACES = 2 ^ 62 -- As in worker/core/ledger.h.

if action == 'show' then
    local now = redis.call('TIME')[1] * 1000
    redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now - 2 * lifetime_ms)
    if first == '' then
        redis.call('ZREM', KEYS[2], key)
        return redis.call('DEL', key)
    end
    redis.call('ZADD', KEYS[2], now, key)
    return redis.call('SET', key, first, 'PX', lifetime_ms)
end

local version = redis.call('HGET', key, 'version')
if version and version ~= '1' then
    return {}
end

local function now_ms()
    local time = redis.call('TIME')
    return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- When a lease ends that begins now; '' for a length of 0.
local function lease(length_ms)
    return length_ms == '0' and '' or string.format('%d', now_ms() + length_ms)
end

-- An empty value deletes the field.
local function put(field, value)
    if value == '' then
        redis.call('HDEL', key, field)
    elseif field ~= '' then
        redis.call('HSET', key, field, value)
    end
end

-- Gives the fields that still hold, and deletes the others.
local function read(committed)
    local all, found, now = redis.call('HGETALL', key), {}, now_ms()
    for i = 1, #all, 2 do
        local offset = tonumber(string.match(all[i], '^%a*:?(%d+):'))
        local deadline = string.match(all[i], ':kept$') and tonumber(all[i + 1])
        if (offset and offset < committed) or (deadline and deadline < now) then
            redis.call('HDEL', key, all[i])
        else
            table.insert(found, all[i])
            table.insert(found, all[i + 1])
            -- No commit passes the copy of a delayed request, so one owner hears how it has ended.
            -- Its elements may need several owners, and the last has their fields forgotten.
            local has_ended = all[i + 1] == 'finished' or string.match(all[i], '^tried:')
            local is_whole_copy = offset and offset >= COPY_PLACES and not string.find(all[i], '#')
            if action == 'take' and has_ended and is_whole_copy then
                redis.call('HDEL', key, all[i])
            end
        end
    end
    return found
end

if action == 'look' then
    return read(0)
elseif action == 'position' then
    local holder, taken_ms = unpack(redis.call('HMGET', key, 'holder', 'taken_ms'))
    -- Redis has missed this owner's `take`, or has gone back to before it.
    if holder and holder ~= second and tonumber(ARGV[6]) > (tonumber(taken_ms) or math.huge) then
        redis.call('HSET', key, 'holder', second, 'taken_ms', ARGV[6])
        holder = second
    end
    if not holder or holder == second then
        redis.call('HSET', KEYS[2], ARGV[5], first)
    end
    return {}
end

local found = {}
if action == 'take' then
    found = read(tonumber(first))
    table.insert(found, 1, 'position')
    table.insert(found, 2, redis.call('HGET', KEYS[2], ARGV[5]) or '')
    redis.call('HSET', key, 'holder', second, 'taken_ms', ARGV[6])
elseif action == 'keep' then
    local record_field, ending, tried_field, attempts = unpack(ARGV, 5, 8)
    local lease_end = lease(first)
    put(second, lease_end)
    put(record_field, lease_end == '' and ending or lease_end)
    put(tried_field, ending == '' and attempts ~= '0' and attempts or '')
elseif action == 'lease' then
    put(second, lease(first))
elseif action == 'forget' then
    local all = redis.call('HGETALL', key)
    for i = 1, #all, 2 do
        if string.find(all[i], first .. '#', 1, true) then
            redis.call('HDEL', key, all[i])
        end
    end
elseif action == 'leave' then
    if redis.call('HGET', key, 'holder') == first then
        redis.call('HDEL', key, 'holder')
    end
else
    put(first, second)
end
redis.call('HSET', key, 'version', '1')
redis.call('PEXPIRE', key, lifetime_ms)
return found
