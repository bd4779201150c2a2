-- Runs before every script, just after its first line. docs/backend-layouts.md has the layout.
--
-- Redis does not roll a script back, so each one reads all it needs before its first write, and
-- says on its first line whether it may start on a full server. KEYS[1] is the shard's marker.
local call, sub, pack, decode = redis.call, string.sub, struct.pack, struct.unpack

-- start, newest time, epoch, kinds that have a hash of their own, puts so far (each counts as
-- the facts that it stored, or 1), bytes
local JOB, JOB_SIZE = '>c8c8c8i4I6I6', 40

local format = call('HGET', KEYS[1], 'format')
if format and format ~= '3' and format ~= '2' and format ~= '1' then
  return redis.error_reply('JOBCACHEFORMAT ' .. format)
end

-- A head is time(8) rank(8) digest(8) master's size(2) master summary, then the put's number(6).
local function is_torn(head) return #head < 32 or #head < 32 + decode('>I2', head, 25) end

-- Where a job's own hash keeps the head of a fact with an empty key: 'h' and the kind.
local function plain_field(kind) return pack('BB', 104, kind) end

-- Orders two texts by the 8-byte numbers at their start, or at `place`. Lua's own numbers would
-- round them, and its `<` on text goes by the locale.
local function less(a, b, place)
  local a_high, a_low = decode('>I4I4', a, place)
  local b_high, b_low = decode('>I4I4', b, place)
  return a_high < b_high or (a_high == b_high and a_low < b_low)
end

local function history_entry(kind, key, head, job)
  return pack('>BI2c0c8c0', kind, #key, key, head, job)
end

-- One of a job's changes. With a kind of 0, the key is the start that the job leaves.
local function change(kind, key) return pack('>BI2c0', kind, #key, key) end

-- Adds a job's changes to the feed, as one entry: the space as a digit, the job's size(2), the job,
-- the changes. For scripts whose KEYS[2] is the starts of the job's space, and whose last is the feed.
local function announce(job, changes)
  local space = sub(KEYS[2], -1)
  if space == '2' or changes == '' then return end
  call('XADD', KEYS[#KEYS], '*', '', pack('>c1I2c0c0', space, #job, job, changes))
end

-- The marker counts the jobs that their index, KEYS[2], should list. A count from nothing starts at
-- what the index holds.
local function count_jobs(step)
  if step == 0 or not format or sub(KEYS[2], -1) ~= '0' then return end
  local count = call('HINCRBY', KEYS[1], 'jobs', step)
  if count == step then call('HSET', KEYS[1], 'jobs', call('ZCARD', KEYS[2])) end
end

-- Runs a command on a list of any length; `unpack` takes only some thousands at once.
local function call_on_all(command, key, list)
  for first = 1, #list, 2000 do
    call(command, key, unpack(list, first, math.min(first + 1999, #list)))
  end
end
