-- Every change to the bookmark, but for the count of starts. continuity.lua goes in front of this.
--
--   offsets        JSON: for each audit partition, the offset before which Redis reflects the trail
--   next_offsets   the ends of the trail at the last move, which the next move makes `offsets`
--   round          counts the moves. A claim may start only in its own round and in the next
--   moved_at       when the round began
--   server         the identity of the server that all this holds for; absent while in doubt
--   starts         counts the scripts that have marked a start
--   was_mended     present if workers have made good a loss since an operator last did
--   mender, mender_until, mended_server
--                  who has the lease to mend, until when, and the identity that it began on
--   released       the claims that were given up since that lease was taken
--   failures, trouble
--                  how many mends in a row have failed, and the message of the last
--   key:ID         a public key with which a worker seals
--
-- A `started` record lies between its claim and the start's mark. So a record before `offsets` has a
-- claim that is two rounds old, which is marked by now or never will be.
local epoch_key, key, action = KEYS[1], KEYS[2], ARGV[1]
local RETRY_MS_MAX = 60000
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local epoch = redis.call('GET', epoch_key) or ''

local function get(field)
    return redis.call('HGET', key, field)
end

local function set(...)
    redis.call('HSET', key, 'version', '1', ...)
end

local function spell(number)
    return string.format('%.0f', number)
end

local function place(server, offsets)
    set('server', server, 'offsets', offsets, 'next_offsets', offsets, 'moved_at', spell(now))
end

local function is_due(interval_ms)
    return math.abs(now - (tonumber(get('moved_at')) or 0)) >= tonumber(interval_ms)
end

local actions = {}

function actions.look(starts_seen, interval_ms)
    local state = is_continuous(key, starts_seen) and 'continuous' or 'broken'
    return { state, is_due(interval_ms) and 1 or 0, get('was_mended') or 0, get('trouble') or '',
        get('starts') or 0 }
end

function actions.doubt()
    redis.call('HDEL', key, 'server')
end

function actions.greet(key_id, public_key, is_new_connection)
    if get('key:' .. key_id) ~= public_key then
        set('key:' .. key_id, public_key)
    end
    if is_new_connection == '1' and not identify_server() then
        actions.doubt()
    end
end

function actions.begin(first_epoch, offsets)
    redis.call('SET', epoch_key, first_epoch, 'NX')
    place(identify_server() or 'unknown', offsets)
    return redis.call('GET', epoch_key)
end

function actions.move(own_epoch, starts_seen, interval_ms, ends)
    if epoch == own_epoch and is_due(interval_ms) and is_continuous(key, starts_seen) then
        set('offsets', get('next_offsets'), 'next_offsets', ends, 'moved_at', spell(now))
        redis.call('HINCRBY', key, 'round', 1)
    end
end

-- Without its epoch, Redis may have lost receipts of any age.
function actions.lock(mender, lease_ms, epoch_seen, is_operator)
    if is_operator ~= '1' and (epoch ~= epoch_seen or (tonumber(get('mender_until')) or 0) > now) then
        return { 0 }
    end
    redis.call('HDEL', key, 'server', 'released', epoch == '' and 'offsets' or 'server')
    set('mender', mender, 'mender_until', spell(now + lease_ms),
        'mended_server', identify_server() or 'unknown')
    return { 1, get('offsets') or '' }
end

-- These three are the mender's, and give 0 to one that has lost its lease.
local mending = {}

function mending.renew(lease_ms)
    set('mender_until', spell(now + lease_ms))
end

function mending.fail(trouble)
    local failures = trouble == '' and 0 or redis.call('HINCRBY', key, 'failures', 1)
    local wait_ms = math.min(2 ^ failures * 1000 - 1000, RETRY_MS_MAX)
    set('mender', '', 'mender_until', spell(now + wait_ms), 'trouble', trouble)
end

function mending.finish(next_epoch, offsets, is_operator)
    place(get('mended_server'), offsets)
    redis.call('HINCRBY', key, 'round', 2)
    redis.call('HDEL', key, 'mender', 'mender_until', 'mended_server', 'released', 'failures',
        'trouble', 'was_mended')
    if is_operator ~= '1' then
        set('was_mended', '1')
    end
    redis.call('SET', epoch_key, next_epoch)
end

if (get('version') or '1') ~= '1' then
    return redis.error_reply('ERR ' .. key .. ' comes from a later Runfleet; upgrade this one')
elseif actions[action] then
    return actions[action](unpack(ARGV, 2))
elseif get('mender') ~= ARGV[2] then
    return 0
end
mending[action](unpack(ARGV, 3))
return 1
