-- What operators do with a receipt. worker/receipt/receipt.lua describes its fields.
local key, action, updated_at, result = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

if action == 'read' then
    return { string.format('%.0f', now), redis.call('PTTL', key), redis.call('HMGET', key, 'version',
        'state', 'run_id', 'request_hash', 'starts', 'updated_at', 'lease_until', 'about', 'result') }
end

local seen, state, owner, starts =
    unpack(redis.call('HMGET', key, 'updated_at', 'state', 'owner', 'starts'))

if action == 'restore' then
    local new_state, new_starts, known = ARGV[4], tonumber(ARGV[5]), tonumber(starts) or 0
    if known > new_starts or (known == new_starts and (state == 'completed' or
        (state == 'started' and new_state == 'ambiguous'))) then
        return 0
    end
    redis.call('DEL', key)
    redis.call('HSET', key, 'version', '1', 'state', new_state, 'owner', 'rebuilt', 'starts', new_starts,
        'allowed', new_starts + (new_state == 'permitted' and 1 or 0), 'run_id', ARGV[6],
        'request_hash', ARGV[7], 'about', ARGV[8], 'updated_at', updated_at, 'lease_until', '0')
    if result ~= '' then
        redis.call('HSET', key, 'result', result)
    end
    return redis.call('PEXPIREAT', key, ARGV[9])
end

if seen ~= updated_at then
    return 0
end
now = string.format('%.0f', math.max(now, seen + 1))
if result ~= '' then
    redis.call('HSET', key, 'state', 'completed', 'owner', '', 'updated_at', now, 'result', result)
else
    -- An owner that is only late keeps its say: if it completes first, the permit goes unused.
    redis.call('HSET', key, 'state', 'permitted', 'owner', state == 'completed' and '' or owner,
        'updated_at', now, 'allowed', starts + 1)
    redis.call('HDEL', key, 'result')
end
redis.call('PEXPIRE', key, 30 * 86400000, 'GT')
return 1
