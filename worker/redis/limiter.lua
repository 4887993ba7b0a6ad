-- The counters behind `concurrency` and `throttle`, for one call of worker/core/limiter.h.
-- shared/store/receipt/continuity.lua goes in front of this. All times are Redis's own.
--
-- KEYS holds the history's key, then three keys for each counter:
--
--   history  a hash. `since` is when this unbroken history of the counters began, on `server`.
--            `doubted` is set if places may have been lost before then.
--   places   a sorted set of holders, each with the last millisecond in which it has its place
--   senior   a hash: the `holder` that has waited longest for a place, and `since` when
--   index    a sorted set of the quota's keys, each with the time of its last place
--
-- ARGV holds five settings, then five words for each counter. The reply is the answer, a bit for
-- each counter that refuses, how long to wait, and the history's `since`.
local action, holder, since_seen = ARGV[1], ARGV[2], ARGV[3]
local waited_ms, keys_max = tonumber(ARGV[4]), tonumber(ARGV[5])
local history_key = KEYS[1]

local HISTORY_MS = 86400000
-- A place is kept for a run that has waited this long. Without that, the worker that frees a place
-- would always be the first to take it again.
local SENIORITY_MS = 100
-- The senior keeps its rank for this long after it was due to ask again.
local GRACE_MS = 1000
local SOON_MS = 20

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local waits_since = now - waited_ms

local function spell(number)
    return string.format('%.0f', number)
end

local counters = {}
for i = 1, (#KEYS - 1) / 3 do
    counters[i] = {
        places = KEYS[3 * i - 1], senior = KEYS[3 * i], index = KEYS[3 * i + 1],
        key = ARGV[5 * i + 1], limit = tonumber(ARGV[5 * i + 2]),
        hold_ms = tonumber(ARGV[5 * i + 3]), poll_ms = tonumber(ARGV[5 * i + 4]),
        recovery_ms = tonumber(ARGV[5 * i + 5]), bit = 2 ^ (i - 1),
    }
end

-- A history that is missing may be the fleet's first. Only a worker that has seen another can tell.
local function read_history()
    local since, server, doubted =
        unpack(redis.call('HMGET', history_key, 'since', 'server', 'doubted'))
    local present = identify_server() or server or ''
    local is_broken = since and server ~= present
    if not since or is_broken then
        since = spell(now)
        redis.call('HSET', history_key, 'since', since, 'server', present)
        redis.call('PEXPIRE', history_key, HISTORY_MS)
    end
    if not doubted and (is_broken or (since_seen ~= '' and since_seen ~= since)) then
        doubted = '1'
        redis.call('HSET', history_key, 'doubted', doubted)
    end
    return since, doubted
end

-- The time of the member that is the `rank`th to go, counted from the last. nil if there are fewer.
local function time_from_last(set, rank)
    return tonumber(redis.call('ZREVRANGE', set, rank - 1, rank - 1, 'WITHSCORES')[2])
end

local function drop_expired(set)
    redis.call('ZREMRANGEBYSCORE', set, '-inf', spell(now - 1))
end

-- Sets the member's time, or removes the member if that is nil. Gives the time of the last member.
local function put(set, member, last_ms)
    drop_expired(set)
    if last_ms then
        redis.call('ZADD', set, spell(last_ms), member)
    else
        redis.call('ZREM', set, member)
    end
    local latest = time_from_last(set, 1)
    if latest then
        redis.call('PEXPIREAT', set, spell(latest + 1))
    end
    return latest
end

local function hold_places()
    for _, counter in ipairs(counters) do
        local latest = put(counter.places, holder, counter.hold_ms > 0 and now + counter.hold_ms)
        if counter.key ~= '' then
            put(counter.index, counter.key, latest)
        end
    end
    redis.call('PEXPIRE', history_key, HISTORY_MS)
end

-- Gives nil if the counter has a place for the holder, and otherwise how long to wait.
local function wait_for(counter)
    local senior, since = unpack(redis.call('HMGET', counter.senior, 'holder', 'since'))
    counter.is_senior = senior == holder
    counter.is_junior = senior and senior ~= holder and tonumber(since) <= waits_since

    drop_expired(counter.places)
    if redis.call('ZSCORE', counter.places, holder) then
        return nil
    end
    local full_until = time_from_last(counter.places, counter.limit)
    if full_until then
        return math.min(full_until + 1 - now, counter.poll_ms)
    end
    local is_kept = counter.is_junior and now - tonumber(since) >= SENIORITY_MS and
        (counter.limit == 1 or time_from_last(counter.places, counter.limit - 1))
    return is_kept and SOON_MS or nil
end

local function is_one_key_too_many(counter)
    if counter.key == '' then
        return false
    end
    drop_expired(counter.index)
    return time_from_last(counter.index, keys_max) and
        not redis.call('ZSCORE', counter.index, counter.key)
end

-- A run is senior only at the counter that it waits longest for, which may be nil. A place that
-- another counter kept for the run would stand empty meanwhile.
local function note_seniority(awaited, wait_ms)
    for _, counter in ipairs(counters) do
        if counter == awaited and not counter.is_junior then
            redis.call('HSET', counter.senior, 'holder', holder, 'since', spell(waits_since))
            redis.call('PEXPIRE', counter.senior, spell(wait_ms + GRACE_MS))
        elseif counter.is_senior then
            redis.call('DEL', counter.senior)
        end
    end
end

local function ask()
    local refusers, longest_ms, awaited = 0, 0, nil
    for _, counter in ipairs(counters) do
        local wait_ms = wait_for(counter)
        refusers = refusers + (wait_ms and counter.bit or 0)
        if wait_ms and wait_ms > longest_ms then
            longest_ms, awaited = wait_ms, counter
        end
    end
    if awaited then
        note_seniority(awaited, longest_ms)
        return 'full', refusers, longest_ms
    end

    for _, counter in ipairs(counters) do
        if is_one_key_too_many(counter) then
            return 'too_many_keys', counter.bit, 0
        end
    end
    if action == 'take' then
        note_seniority(nil)
        hold_places()
    end
    return 'granted', 0, 0
end

local since, doubted = read_history()
if action == 'hold' then
    hold_places()
    return { 'granted', 0, 0, since }
end

local closed_ms = 0
for _, counter in ipairs(doubted and counters or {}) do
    closed_ms = math.max(closed_ms, since + counter.recovery_ms - now)
end
if closed_ms > 0 then
    return { 'recovering', 0, closed_ms, since }
end

local answer, refusers, wait_ms = ask()
return { answer, refusers, wait_ms, since }
