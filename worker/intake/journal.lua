#!lua flags=allow-oom
-- A partition's legacy is a hash: `holder` is there while it has an owner, and stays if that dies;
-- `notes`; and a count of deaths for each record that is watched, under OFFSET:FINGERPRINT.
local key, action, lifetime_ms, first, second = KEYS[1], ARGV[1], ARGV[2], ARGV[3], ARGV[4]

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

local found = {}
if action == 'take' then
    found = redis.call('HGETALL', key)
    for i = 1, #found, 2 do
        local offset = tonumber(string.match(found[i], '^(%d+):'))
        if offset and offset < tonumber(first) then
            redis.call('HDEL', key, found[i])
        end
    end
    redis.call('HSET', key, 'holder', second)
elseif action == 'leave' then
    if redis.call('HGET', key, 'holder') == first then
        redis.call('HDEL', key, 'holder')
    end
elseif second == '' then
    redis.call('HDEL', key, first)
else
    redis.call('HSET', key, first, second)
end
redis.call('HSET', key, 'version', '1')
redis.call('PEXPIRE', key, lifetime_ms)
return found
