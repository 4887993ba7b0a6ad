-- Whether Redis still has every write that it has acknowledged. This goes in front of the scripts
-- that lean on that. bookmark.lua describes the bookmark's fields.

local function info_field(info, name)
    local _, colon = info:find('\n' .. name .. ':', 1, true) -- A pattern is far slower to find.
    return colon and info:match('^%w+', colon + 1)
end

-- A restart changes both ids, and a promotion the second. Gives nil if the server does not tell.
local function identify_server()
    local info = redis.pcall('INFO', 'server', 'replication')
    local run_id = type(info) == 'string' and info_field(info, 'run_id')
    return run_id and run_id .. ' ' .. (info_field(info, 'master_replid') or '') or nil
end

-- `starts_seen` is the highest count that the caller has read in this epoch. A lower one shows that
-- old data was loaded into a server that kept running.
local function is_continuous(bookmark_key, starts_seen)
    local version, server, starts =
        unpack(redis.call('HMGET', bookmark_key, 'version', 'server', 'starts'))
    if version ~= '1' or not server or server ~= (identify_server() or server) then
        return false
    end
    if (tonumber(starts) or 0) < tonumber(starts_seen) then
        redis.call('HDEL', bookmark_key, 'server')
        return false
    end
    return true
end
