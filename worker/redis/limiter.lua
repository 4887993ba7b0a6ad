-- The counters behind `concurrency` and `throttle`, for one call of worker/core/limiter.h.
-- shared/store/receipt/continuity.lua goes in front of this. All times are Redis's own.
--
-- KEYS holds the history's key, then four keys for each counter:
--
--   history  a hash. `since` is when this unbroken history of the counters began, on `server`.
--            `doubted` is set if places may have been lost before then.
--   places   a sorted set of holders, each with the last millisecond in which it uses its place.
--            The place is free one window later, and each caller brings its own window.
--   widest   a hash: the longest `window` among the counter's recent callers, and its `limit`
--   senior   a hash: the `holder` that has waited longest for a place, and `since` when. Callers
--            with other figures have another senior, as a place that is free for them is not
--            free for this one.
--   index    a sorted set of the quota's keys, each with the time of its last place
--
-- ARGV holds five settings, then six words for each counter. The reply is the answer, a bit for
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
for i = 1, (#KEYS - 1) / 4 do
    counters[i] = {
        places = KEYS[4 * i - 2], widest = KEYS[4 * i - 1], senior = KEYS[4 * i],
        index = KEYS[4 * i + 1], key = ARGV[6 * i], limit = tonumber(ARGV[6 * i + 1]),
        window_ms = tonumber(ARGV[6 * i + 2]), hold_ms = tonumber(ARGV[6 * i + 3]),
        poll_ms = tonumber(ARGV[6 * i + 4]), recovery_ms = tonumber(ARGV[6 * i + 5]),
        bit = 2 ^ (i - 1),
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

-- How much longer a place that is used until `last_ms` stays taken. nil if it is free.
local function time_left(counter, last_ms)
    local left_ms = last_ms and last_ms + counter.window_ms + 1 - now
    return left_ms and left_ms > 0 and left_ms or nil
end

local function drop_before(set, first_ms)
    redis.call('ZREMRANGEBYSCORE', set, '-inf', spell(first_ms - 1))
end

-- Sets the member's time, or removes the member if that is nil.
local function put(set, member, last_ms)
    if last_ms then
        redis.call('ZADD', set, spell(last_ms), member)
    else
        redis.call('ZREM', set, member)
    end
end

-- Keeps the places that this caller counts, and those that a caller with the widest window would.
-- During a deploy, a short window must not erase the starts that a long one still counts.
local function keep_places(counter)
    local latest = time_from_last(counter.places, 1)
    if not latest then
        return
    end
    local kept_ms, first_ms = counter.window_ms, now - counter.window_ms
    if counter.window_ms > 0 then
        local window, limit = unpack(redis.call('HMGET', counter.widest, 'window', 'limit'))
        if window and tonumber(window) > counter.window_ms then
            kept_ms = tonumber(window)
            local oldest_counted = time_from_last(counter.places, tonumber(limit)) or 0
            first_ms = math.min(first_ms, math.max(now - kept_ms, oldest_counted))
        else
            redis.call('HSET', counter.widest, 'window', kept_ms, 'limit', counter.limit)
            redis.call('PEXPIREAT', counter.widest, spell(latest + kept_ms + 1))
        end
    end
    drop_before(counter.places, first_ms)
    redis.call('PEXPIREAT', counter.places, spell(latest + kept_ms + 1))
end

local function note_key(counter)
    put(counter.index, counter.key, time_from_last(counter.places, 1))
    drop_before(counter.index, now - counter.window_ms)
    local latest = time_from_last(counter.index, 1)
    if latest then
        redis.call('PEXPIREAT', counter.index, spell(latest + counter.window_ms + 1))
    end
end

local function hold_places()
    for _, counter in ipairs(counters) do
        local last_ms = counter.hold_ms ~= 0 and now + counter.hold_ms - counter.window_ms
        put(counter.places, holder, last_ms)
        keep_places(counter)
        if counter.key ~= '' then
            note_key(counter)
        end
    end
    redis.call('PEXPIRE', history_key, HISTORY_MS)
end

-- Gives nil if the counter has a place for the holder, and otherwise how long to wait.
local function wait_for(counter)
    local senior, since = unpack(redis.call('HMGET', counter.senior, 'holder', 'since'))
    counter.is_senior = senior == holder
    counter.is_junior = senior and senior ~= holder and tonumber(since) <= waits_since

    if time_left(counter, tonumber(redis.call('ZSCORE', counter.places, holder))) then
        return nil
    end
    local full_ms = time_left(counter, time_from_last(counter.places, counter.limit))
    if full_ms then
        keep_places(counter) -- The window may be longer than the one that they were taken for.
        return math.min(full_ms, counter.poll_ms)
    end
    local is_kept = counter.is_junior and now - tonumber(since) >= SENIORITY_MS and
        (counter.limit == 1 or
            time_left(counter, time_from_last(counter.places, counter.limit - 1)))
    return is_kept and SOON_MS or nil
end

local function is_one_key_too_many(counter)
    if counter.key == '' then
        return false
    end
    drop_before(counter.index, now - counter.window_ms)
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
