-- Every change to the streams of a live run.
--
--   state   version; phase, which is running or ended; stdin and terminal, 1 if the run has them;
--           offset, the bytes of output so far; beat_at, when its worker last said so; and what a
--           watcher wants: rows, columns, and grace_ms to end the run
--   output  entries of kind and data, whose id is END-N: END is the offset that follows the data.
--           stdout and stderr carry bytes, start nothing, and end the verdict as JSON. Bytes that
--           an entry's start does not join up with were dropped
--   input   entries of kind and data: stdin, or close
--   ended   the states of the runs that have ended, by age
local state, output, input, ended = unpack(KEYS)
local action = ARGV[1]
local KEPT_BYTES, KEPT_ENTRIES, WAITING_ENTRIES, ENDED_RUNS, KEEP_MS = 1048576, 20000, 64, 128, 3600000
local ENDED_BYTES = 16 * KEPT_BYTES

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local function text(number) return string.format('%.0f', number) end
local phase, offset, last_batch, beat_at, has_started =
  unpack(redis.call('HMGET', state, 'phase', 'offset', 'batch', 'beat_at', 'stdin'))
offset = tonumber(offset) or 0

local function keep()
  for _, key in ipairs({ state, output, input }) do redis.call('PEXPIRE', key, KEEP_MS) end
end

local function begin_anew()
  redis.call('DEL', state, output)
  redis.call('ZREM', ended, state)
  phase, offset = false, 0
end

-- A sender's, before it sends a request: an earlier verdict that tells of no run would pass for the
-- new request's.
if action == 'expect' then
  if phase == 'ended' and not has_started then begin_anew() end
  return 'taken'
end

-- A watcher's: type KIND DATA, resize ROWS COLUMNS, terminate GRACE_MS. They may come before the run.
if action ~= 'exchange' then
  if phase == 'ended' then return 'ended' end
  if action == 'type' then
    if redis.call('XLEN', input) >= WAITING_ENTRIES then return 'full' end
    redis.call('XADD', input, '*', 'kind', ARGV[2], 'data', ARGV[3])
  elseif action == 'resize' then
    redis.call('HSET', state, 'rows', ARGV[2], 'columns', ARGV[3])
  else
    redis.call('HSET', state, 'grace_ms', ARGV[2])
  end
  keep()
  return 'taken'
end

-- The worker's: BATCH, the last input that it has, whether it has room for more, then pairs of kind
-- and data. It may repeat a batch whose answer was lost.
local batch, heard, has_room = ARGV[2], ARGV[3], ARGV[4] == '1'

local function add(kind, data, size)
  offset = offset + size
  local id = text(offset) .. '-' .. redis.call('HINCRBY', state, 'entries', 1)
  redis.call('XADD', output, 'MAXLEN', KEPT_ENTRIES, id, 'kind', kind, 'data', data)
end

local function finish(verdict)
  add('end', verdict, 0)
  redis.call('HSET', state, 'phase', 'ended')
  redis.call('DEL', input)
  redis.call('ZADD', ended, text(now), state)
  local bytes = math.min(offset, KEPT_BYTES)
  for age, old in ipairs(redis.call('ZRANGE', ended, 0, -1, 'REV')) do
    if old ~= state then
      bytes = bytes + math.min(tonumber(redis.call('HGET', old, 'offset')) or 0, KEPT_BYTES)
      if age > ENDED_RUNS or bytes > ENDED_BYTES then
        redis.call('UNLINK', old, old .. ':output')
        redis.call('ZREM', ended, old)
      end
    end
  end
end

if (#ARGV > 4 and batch ~= last_batch) or now - (tonumber(beat_at) or 0) > 1000 then
  for i = 5, batch ~= last_batch and #ARGV or 0, 2 do
    local kind, data = ARGV[i], ARGV[i + 1]
    if phase == 'ended' and (kind == 'start' or (kind == 'end' and not has_started)) then begin_anew() end
    if kind == 'start' then
      phase = 'running'
      redis.call('HSET', state, 'phase', phase, 'stdin', data:sub(1, 1), 'terminal', data:sub(2, 2))
      add(kind, '', 0)
    elseif kind == 'dropped' then
      offset = offset + tonumber(data)
    elseif kind ~= 'end' then
      add(kind, data, #data)
    elseif phase ~= 'ended' then
      finish(data)
    end
  end
  redis.call('HSET', state, 'version', '1', 'offset', text(offset), 'batch', batch, 'beat_at', text(now))
  if offset > KEPT_BYTES then redis.call('XTRIM', output, 'MINID', text(offset - KEPT_BYTES)) end
  keep()
end

local answer = redis.call('HMGET', state, 'grace_ms', 'rows', 'columns')
for _, entry in ipairs(redis.call('XRANGE', input, '-', heard)) do redis.call('XDEL', input, entry[1]) end
for _, entry in ipairs(has_room and redis.call('XRANGE', input, '-', '+', 'COUNT', 16) or {}) do
  answer[#answer + 1] = { entry[1], entry[2][2], entry[2][4] }
end
return answer
