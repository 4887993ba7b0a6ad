-- What operators do with a receipt. worker/redis/receipt.lua describes its fields.
local key, action, updated_at, result = KEYS[1], ARGV[1], ARGV[2], ARGV[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

if action == 'read' then
    return { string.format('%.0f', now), redis.call('PTTL', key), redis.call('HMGET', key, 'version',
        'state', 'run_id', 'request_hash', 'starts', 'updated_at', 'lease_until', 'about', 'result') }
end

local seen, state, owner, starts =
    unpack(redis.call('HMGET', key, 'updated_at', 'state', 'owner', 'starts'))

if seen ~= updated_at then
    return 0
end
now = string.format('%.0f', math.max(now, seen + 1))
if result ~= '' then
    redis.call('HSET', key, 'state', 'completed', 'owner', '', 'updated_at', now, 'result', result)
else
    -- An owner that is only late keeps its say: if it completes first, the permit goes unused.
    redis.call('HSET', key, 'state', 'permitted', 'owner', state == 'completed' and '' or owner,
        'updated_at', now, 'allowed', starts + 1, 'permit_after', starts)
    redis.call('HDEL', key, 'result')
end
redis.call('HDEL', key, 'stands_for')
redis.call('PEXPIRE', key, 30 * 86400000, 'GT')
return 1
