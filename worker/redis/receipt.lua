-- Every change that a worker makes to a receipt, for several calls. A script that fails is not
-- rolled back, so each path checks first and writes last; a call that fails between its writes is
-- repeated. Results are opaque strings here, as Lua would change their numbers.
-- shared/store/receipt/continuity.lua goes in front of this.
--
--   state          claimed, started, retrying, completed, ambiguous or permitted
--   owner, run_id  of the last claim
--   lease_until    when a claim, a start or the wait for a retry is over
--   starts         how often the operation has started; start_counted: whether this owner's is in
--   allowed        how often it may; 1 if absent
--   permit_after   the count of starts at an operator's last permit. Until the next start, a request
--                  with another hash may take the receipt over
--   doubted        somebody has been told that it is ambiguous
--   round          the bookmark's, at the last claim
--   is_retry       the last claim was that of a run for its own next attempt
--   lapsed         the owners of earlier claims that ran out before their start, the latest first
--   about, result  JSON
--   stands_for     the digest of the very result, if this one was made from the audit trail
--
-- KEYS holds those of the epoch, the evictions and the bookmark, then two keys for each call. ARGV
-- holds four settings, then eight words for each call. Each call adds three items to the reply,
-- which ends with the bookmark's count of starts if this script has raised that, or else with 0.
--
-- Redis pays for every word that goes to a command or comes from one, so a call reads and writes
-- only the fields that it needs.
local epoch, minds_eviction, lifetime_ms = ARGV[1], ARGV[2] == '1', tonumber(ARGV[3])
local bookmark_key, starts_seen = KEYS[3], ARGV[4]
local LAPSED_CLAIMS_MAX = 8

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Nothing that `find` looks at changes while the script runs.
local function remembered(find)
    local found = {}
    return function(what)
        if found[what] == nil then
            found[what] = find(what)
        end
        return found[what]
    end
end

local spell = remembered(function(number) return string.format('%.0f', number) end)

local may_evict = remembered(function(evictions_key)
    local info = redis.pcall('INFO', 'memory', 'stats')
    if type(info) ~= 'string' then
        return false
    end
    local evicted = info_field(info, 'evicted_keys') or '0'
    return not info:find('maxmemory_policy:noeviction', 1, true) or
        evicted ~= (redis.call('GET', evictions_key) or '0')
end)

local is_whole = remembered(function(epoch_key)
    return redis.call('GET', epoch_key) == epoch and is_continuous(bookmark_key, starts_seen)
end)

local round_of = remembered(function(key) return redis.call('HGET', key, 'round') or '0' end)
local start_count = 0

-- The call in hand. `attempt` is 0 unless its unit has been started. For a peek or a claim it is 0,
-- or else the start whose outcome a rerun is to replace.
local key, workspace_key, action, request_hash, owner, run_id, lease_ms, attempt, payload, head

local function read(...)
    return unpack(redis.call('HMGET', key, ...))
end

local function store(state, ...)
    redis.call('HSET', key, 'state', state, 'updated_at', spell(now),
        'lease_until', spell(now + lease_ms), ...)
    redis.call('PEXPIRE', key, spell(lifetime_ms + lease_ms))
end

-- The same, for a receipt that is not yet this owner's.
local function take(starts, state, ...)
    store(state, 'version', '1', 'owner', owner, 'run_id', run_id, 'request_hash', request_hash,
        'starts', spell(starts), ...)
end

-- Moves the head of a workspace on by one revision, if the lease is still this run's.
local function commit()
    local lessee, revision, bytes, entries, listing = head:match('^(%x+) (%d+) (%d+) (%d+) (%x*)$')
    local present_lessee, present = unpack(redis.call('HMGET', workspace_key, 'owner', 'revision'))
    if present_lessee ~= lessee or tonumber(present) ~= revision - 1 then
        return false
    end
    return redis.call('HSET', workspace_key, 'revision', revision, 'bytes', bytes,
        'entries', entries, 'listing', listing)
end

-- A receipt of a later release is left to a worker that understands it.
local function is_later(version)
    return version and version ~= '1'
end

-- Gives the owners that have lapsed. Their `started` records are on the trail, but ran nothing.
local function claim(state, holder, starts, is_same_run)
    local lapsed, round = '', round_of(bookmark_key)
    if starts > 0 and not (state == 'claimed' and is_same_run) then
        redis.call('HSET', key, 'is_retry', state == 'retrying' and is_same_run and '1' or '0')
    end
    if state == 'claimed' then
        local earlier, own_round = read('lapsed', 'round')
        lapsed = earlier or ''
        if holder == owner then
            round = own_round or round
        else
            lapsed = (holder .. ' ' .. lapsed):sub(1, LAPSED_CLAIMS_MAX * (#holder + 1))
            redis.call('HSET', key, 'lapsed', lapsed)
        end
    end
    take(starts, 'claimed', 'start_counted', '0', 'doubted', '0', 'round', round, 'about', payload)
    return 'yours', starts, lapsed
end

-- A result's own status comes before all that users have put into the result.
local function is_success(result)
    return (result:match('"status":"([%a_]+)"') or 'succeeded') == 'succeeded'
end

-- Peeks, claims or reclaims.
local function inspect()
    local version, state, holder, holder_run_id, hash, lease_until, starts, allowed
    if redis.call('HLEN', key) > 0 then
        version, state, holder, holder_run_id, hash, lease_until, starts, allowed = read('version',
            'state', 'owner', 'run_id', 'request_hash', 'lease_until', 'starts', 'allowed')
    end
    starts, allowed = tonumber(starts) or 0, tonumber(allowed) or 1
    if is_later(version) then
        return 'busy', starts
    end
    local is_correction = state and hash ~= request_hash
    if is_correction then
        -- A conflict has to last, and the other request may still give its claim or start back.
        if (state == 'claimed' or state == 'started') and tonumber(lease_until) > now then
            return 'busy', starts
        end
        local is_abandoned = state == 'claimed' and starts == 0
        local is_permitted = state == 'permitted' and tonumber((read('permit_after'))) == starts
        if not is_abandoned and not is_permitted then
            return 'conflict', starts
        end
    end
    if not state then
        starts = tonumber(attempt) -- If a rerun's receipt has expired, the count goes on.
    end
    local is_rerun = starts > 0 and starts == tonumber(attempt)
    if state == 'completed' then
        local result = read('result')
        if not is_rerun or is_success(result or '') then
            return 'completed', starts, result
        end
    end

    local is_own_retry = state == 'retrying' and holder_run_id == run_id
    local is_held = state == 'started' or (state == 'claimed' and holder ~= owner) or
        (state == 'retrying' and not is_own_retry)
    if is_held and tonumber(lease_until) > now then
        return 'busy', starts
    end
    if starts >= allowed and action ~= 'reclaim' and not is_rerun then
        redis.call('HSET', key, 'state', 'ambiguous', 'doubted', '1')
        return 'ambiguous', starts
    end
    if action == 'peek' then
        return is_own_retry and 'retrying' or 'absent', is_correction and 0 or starts
    end
    if is_rerun then
        redis.call('HSET', key, 'allowed', spell(starts + 1))
        redis.call('HDEL', key, 'result', 'stands_for')
    end
    return claim(state, holder, starts, holder_run_id == run_id)
end

-- Gives nil unless this call may take over a receipt that is not its owner's.
local function starts_if_adopted(state, holder, starts)
    local holder_run_id, hash = read('run_id', 'request_hash')
    local is_same_run = holder_run_id == run_id and hash == request_hash
    -- A run and its outcome are worth knowing of even if their receipt has vanished.
    local is_orphan = not state or (state ~= 'completed' and holder == 'rebuilt' and is_same_run)
    if is_orphan and (action == 'renew' or action == 'complete' or action == 'forsake') then
        return math.max(starts, 1)
    end
    if action == 'complete' and state == 'retrying' and is_same_run then
        return starts
    end
    return nil
end

-- Takes back this owner's start, and leaves what earlier owners did.
local function release(starts)
    if starts <= 0 then
        redis.call('DEL', key)
        return 'yours', 0
    end
    local allowed, is_retry = read('allowed', 'is_retry')
    local may_start = starts < (tonumber(allowed) or 1)
    local state = may_start and (is_retry == '1' and 'retrying' or 'permitted') or 'ambiguous'
    store(state, 'starts', spell(starts), 'start_counted', '0', 'owner', '')
    return 'yours', starts
end

-- A mend that is under way may have read this claim's `started` record, and not its release.
local function tell_mender_of_release()
    local mender, released = unpack(redis.call('HMGET', bookmark_key, 'mender', 'released'))
    if (mender or '') ~= '' then
        redis.call('HSET', bookmark_key, 'released', (released or '') .. owner .. ' ')
    end
end

-- The bookmark may have passed the `started` record of an old claim, and a mend would then miss
-- this start. So its owner has to claim again, which writes a new record.
local function start(starts, counted, round)
    if counted == 0 and round_of(bookmark_key) - (tonumber(round) or 0) > 1 then
        return 'not_yours', starts
    end
    if start_count == 0 then
        start_count = redis.call('HINCRBY', bookmark_key, 'starts', 1)
    end
    starts = starts + 1 - counted
    store('started', 'starts', spell(starts), 'start_counted', '1')
    return 'yours', starts
end

-- Does what only the owner of a claim may.
local function advance()
    local version, state, holder, starts, counted, doubted, round = read('version', 'state',
        'owner', 'starts', 'start_counted', 'doubted', 'round')
    starts, counted = tonumber(starts) or 0, tonumber(counted) or 0
    if is_later(version) then
        return 'busy', starts
    end
    local save = store
    if action ~= 'release' and tonumber(attempt) > starts then
        -- Redis has gone back to before this start.
        starts, state = tonumber(attempt), 'started'
        save = function(...) take(starts, ...) end
    elseif holder ~= owner then
        local adopted = starts_if_adopted(state, holder, starts)
        if not adopted then
            return 'not_yours', starts
        end
        starts, save = adopted, function(...) take(adopted, ...) end
    end

    if action == 'complete' then
        if state ~= 'completed' then
            if head ~= '' and not commit() then
                return 'outdated', starts
            end
            save('completed', 'result', payload)
        end
        return doubted == '1' and 'overdue' or 'yours', starts
    end
    if state == 'completed' or (state == 'retrying' and action ~= 'defer') then
        return 'not_yours', starts
    end

    if action == 'start' then
        return start(starts, counted, round)
    elseif action == 'renew' then
        save('started', 'start_counted', '1')
    elseif action == 'defer' then
        save('retrying', 'allowed', starts + 1)
    elseif action == 'forsake' then
        save('ambiguous')
    else
        return release(starts - counted)
    end
    return 'yours', starts
end

-- What is absent here proves nothing unless this Redis has kept all that it was given.
local function answer()
    local is_inspection = action == 'peek' or action == 'claim' or action == 'reclaim'
    if (is_inspection or action == 'start') and
        (not is_whole(KEYS[1]) or (is_inspection and minds_eviction and may_evict(KEYS[2]))) then
        return 'untrusted', 0
    end
    if action == 'release' then
        tell_mender_of_release()
    end
    return (is_inspection and inspect or advance)()
end

-- One receipt that cannot be read or written must not fail the calls to the others.
local replies = {}
for i = 1, (#KEYS - 3) / 2 do
    key = KEYS[2 * i + 2]
    workspace_key = KEYS[2 * i + 3]
    action, request_hash, owner, run_id, lease_ms, attempt, payload, head =
        unpack(ARGV, 8 * i - 3, 8 * i + 4)
    local is_answered, word, starts, result = pcall(answer)
    if not is_answered then
        local cause = type(word) == 'table' and word.err or word
        word, starts, result = 'failed', 0, key .. ': ' .. cause
    end
    replies[3 * i - 2], replies[3 * i - 1], replies[3 * i] = word, starts, result or ''
end
replies[#replies + 1] = start_count
return replies
