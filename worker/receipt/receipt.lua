#!lua
-- Every change that a worker makes to a receipt, for several calls. A script that fails is not
-- rolled back, so each path checks first and writes last. Results are opaque strings here, as Lua
-- would change their numbers.
--
--   state          claimed, started, retrying, completed, ambiguous or permitted
--   owner, run_id  of the last claim
--   lease_until    when a claim, a start or the wait for a retry is over
--   starts         how often the operation has started; start_counted: whether this owner's is in
--   allowed        how often it may; 1 if absent
--   doubted        somebody has been told that it is ambiguous
--   about, result  JSON
--
-- KEYS holds the epoch's key and that of the evictions, then two keys for each call. ARGV holds
-- three settings, then seven words for each call. Each call is answered with three items.
local epoch, minds_eviction, lifetime_ms = ARGV[1], ARGV[2] == '1', tonumber(ARGV[3])

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local has_epoch = redis.call('GET', KEYS[1]) == epoch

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
    local _, colon = info:find('\nevicted_keys:', 1, true) -- A pattern is far slower to find.
    local evicted = colon and info:match('^%d+', colon + 1) or '0'
    return not info:find('maxmemory_policy:noeviction', 1, true) or
        evicted ~= (redis.call('GET', evictions_key) or '0')
end)

-- Moves the head of a workspace on by one revision, if the lease is still this run's.
local function commit(key, head)
    local lessee, revision, bytes, entries, listing = head:match('^(%x+) (%d+) (%d+) (%d+) (%x*)$')
    local present_lessee, present = unpack(redis.call('HMGET', key, 'owner', 'revision'))
    if present_lessee ~= lessee or tonumber(present) ~= revision - 1 then
        return false
    end
    return redis.call('HSET', key, 'revision', revision, 'bytes', bytes, 'entries', entries,
        'listing', listing)
end

local function answer(key, workspace_key, action, request_hash, owner, run_id, lease_ms, payload,
    head)
    local version, state, holder, holder_run_id, hash, lease_until, starts, counted, allowed,
        doubted = unpack(redis.call('HMGET', key, 'version', 'state', 'owner', 'run_id',
            'request_hash', 'lease_until', 'starts', 'start_counted', 'allowed', 'doubted'))
    starts, counted, allowed = tonumber(starts) or 0, tonumber(counted) or 0, tonumber(allowed) or 1
    local is_own_retry = state == 'retrying' and holder_run_id == run_id

    local function store(new_state, ...)
        redis.call('HSET', key, 'version', '1', 'state', new_state, 'owner', owner,
            'run_id', run_id, 'request_hash', request_hash, 'starts', spell(starts),
            'updated_at', spell(now), 'lease_until', spell(now + lease_ms), ...)
        redis.call('PEXPIRE', key, spell(lifetime_ms + lease_ms))
        return 'yours', starts
    end

    local function inspect()
        if state and hash ~= request_hash then
            return 'conflict', starts
        end
        if state == 'completed' then
            return 'completed', starts, redis.call('HGET', key, 'result')
        end
        local is_held = state == 'started' or (state == 'claimed' and holder ~= owner) or
            (state == 'retrying' and not is_own_retry)
        if is_held and tonumber(lease_until) > now then
            return 'busy', starts
        end
        if starts >= allowed and action ~= 'reclaim' then
            redis.call('HSET', key, 'state', 'ambiguous', 'doubted', '1')
            return 'ambiguous', starts
        end
        if action == 'peek' then
            return is_own_retry and 'retrying' or 'absent', starts
        end
        return store('claimed', 'start_counted', '0', 'doubted', '0', 'about', payload)
    end

    -- What is absent here proves nothing unless this Redis has kept all that it was given.
    local is_inspection = action == 'peek' or action == 'claim' or action == 'reclaim'
    if (is_inspection or action == 'start') and
        (not has_epoch or (is_inspection and minds_eviction and may_evict(KEYS[2]))) then
        return 'untrusted', starts
    end
    -- A receipt of a later release is left to a worker that understands it.
    if version and version ~= '1' then
        return 'busy', starts
    end
    if is_inspection then
        return inspect()
    end

    -- A run and its outcome are worth knowing of even if their receipt has vanished.
    local is_orphan = not state or
        (state ~= 'completed' and holder == 'rebuilt' and holder_run_id == run_id)
    if is_orphan and (action == 'renew' or action == 'complete' or action == 'forsake') then
        holder, starts = owner, math.max(starts, 1)
    end
    if holder ~= owner and not (action == 'complete' and is_own_retry) then
        return 'not_yours', starts
    end
    if action == 'complete' then
        if state ~= 'completed' then
            if head ~= '' and not commit(workspace_key, head) then
                return 'outdated', starts
            end
            store('completed', 'result', payload)
        end
        return doubted == '1' and 'overdue' or 'yours', starts
    end
    if state == 'completed' or (state == 'retrying' and action ~= 'defer') then
        return 'not_yours', starts
    end

    if action == 'start' then
        starts = starts + 1 - counted
        return store('started', 'start_counted', '1')
    elseif action == 'renew' then
        return store('started', 'start_counted', '1')
    elseif action == 'defer' then
        return store('retrying', 'allowed', starts + 1)
    elseif action == 'forsake' then
        return store('ambiguous')
    end

    -- Releasing takes back this owner's start, and leaves what earlier owners did.
    starts = starts - counted
    if starts > 0 then
        return store(starts < allowed and 'permitted' or 'ambiguous', 'start_counted', '0',
            'owner', '')
    end
    redis.call('DEL', key)
    return 'yours', 0
end

-- One receipt that cannot be read or written must not fail the calls to the others.
local replies = {}
for i = 1, #KEYS / 2 - 1 do
    local key = KEYS[2 * i + 1]
    local is_answered, word, starts, result =
        pcall(answer, key, KEYS[2 * i + 2], unpack(ARGV, 7 * i - 3, 7 * i + 3))
    replies[i] = is_answered and { word, starts, result or '' } or
        { 'failed', 0, key .. ': ' .. (type(word) == 'table' and word.err or word) }
end
return replies
