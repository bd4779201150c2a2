#!lua
-- Offers facts to one job.
--
-- KEYS: marker, starts, history, the job, then its hash for each kind that comes with keys; the feed.
-- ARGV: start(8) .. token(8) .. job; then for each fact: directions, key, head, payload.
--   Directions are five bytes: kind, unless_kind, the place in KEYS of the hash that holds the
--   head, 1 if history lists the fact, and 1 if it may not replace one with another digest.
-- Returns the shard's format as a digit, 0 if the marker was gone; then for each fact its verdict,
-- followed by the incumbent's rank and digest if it had one.
local ADDED, REPLACED, KEPT, DROPPED = '\0', '\1', '\2', '\3'
-- About what Redis itself spends on a job, a fact and a history entry.
local JOB_COST, FACT_COST, ENTRY_COST = 350, 140, 120

local offered_start, job = sub(ARGV[1], 1, 8), sub(ARGV[1], 17)
local last = #ARGV - 3
local kind, unless, place, listed = ARGV[last]:byte(1, 4)
local first_kind, first_unless, first_place = ARGV[2]:byte(1, 3)
local record, barred, incumbent =
    unpack(call('HMGET', KEYS[4], 'job', plain_field(unless), plain_field(first_kind)))
local start, newest, epoch, kinds, puts, bytes
local growth = 0
if record and #record == JOB_SIZE then
  start, newest, epoch, kinds, puts, bytes = decode(JOB, record)
else
  newest, epoch, kinds, puts, bytes = '\0\0\0\0\0\0\0\0', sub(ARGV[1], 9, 16), 0, 0, 0
  growth = JOB_COST + 2 * #job
end
puts = puts + 1
local number = pack('>I6', puts)

-- Nearly every call brings one more minion's return, after a load that loses. The general way,
-- below, would do the same in half as much time again.
local outranked = last == 6 and first_place == 4 and first_unless == 0 and incumbent and
                      not is_torn(incumbent) and less(incumbent, ARGV[4], 9)
if (last == 2 or outranked) and place == 5 and listed == 1 and format and not barred and start and
    (offered_start == start or less(start, offered_start)) and
    call('HSTRLEN', KEYS[5], ARGV[last + 1]) == 0 then
  local key, head, payload = unpack(ARGV, last + 1)
  growth = #head + #number + #payload + FACT_COST + ENTRY_COST + 3 * #key + #job
  if less(newest, head) then newest = head end
  kinds = bit.bor(kinds, bit.lshift(1, kind))
  announce(job, change(kind, key))
  call('ZADD', KEYS[3], '0', history_entry(kind, key, head, job))
  call('HSET', KEYS[5], key, head .. number)
  call('HSET', KEYS[4], pack('Bc0', kind, key), payload,
       'job', pack(JOB, start, newest, epoch, kinds, puts, bytes + growth))
  call('HINCRBY', KEYS[1], 'bytes', growth)
  return outranked and format .. KEPT .. sub(incumbent, 9, 24) .. ADDED or format .. ADDED
end

local function outranks(head, old)
  local rank, digest, master = decode('>c8c8I2c0', head, 9)
  local old_rank, old_digest, old_master = decode('>c8c8I2c0', old, 9)
  if rank ~= old_rank then return less(rank, old_rank) end
  if master == old_master then return less(digest, old_digest) end
  for i = 1, math.min(#master, #old_master) do
    local byte, old_byte = master:byte(i), old_master:byte(i)
    if byte ~= old_byte then return byte < old_byte end
  end
  return #master < #old_master
end

local receipts, holds = {format or '0'}, {[0] = false, [unless] = barred}
local fields, entries, stale, changes, stored = {[4] = {}}, {}, {}, {}, 0
local function add(list, a, b)
  local size = #list
  list[size + 1], list[size + 2] = a, b
end

for i = 2, #ARGV, 4 do
  kind, unless, place, listed = ARGV[i]:byte(1, 4)
  local key, head, payload = ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
  local receipt = DROPPED
  if holds[unless] == nil then
    holds[unless] = call('HEXISTS', KEYS[4], plain_field(unless)) == 1
  end
  if not holds[unless] then
    local field = place == 4 and plain_field(kind) or key
    local old = call('HGET', KEYS[place], field)
    if old and is_torn(old) then old = false end
    local guarded = old and ARGV[i]:byte(5) == 1 and sub(old, 17, 24) ~= sub(head, 17, 24)
    if guarded or (old and not outranks(head, old)) then
      receipt = KEPT .. sub(old, 9, 24)
    else
      local payload_field = pack('Bc0', kind, key)
      growth = growth + #head + #number + #payload
      if old then
        receipt = REPLACED .. sub(old, 9, 24)
        growth = growth - #old - call('HSTRLEN', KEYS[4], payload_field)
        -- Whoever is reading the job in pages must start over.
        if place ~= 4 then epoch = sub(ARGV[1], 9, 16) end
      else
        receipt = ADDED
        growth = growth + FACT_COST + 2 * #key + listed * (ENTRY_COST + #key + #job)
      end
      if listed == 1 and not (old and sub(old, 1, 8) == sub(head, 1, 8)) then
        add(entries, '0', history_entry(kind, key, head, job))
        if old then stale[#stale + 1] = history_entry(kind, key, old, job) end
      end
      if less(newest, head) then newest = head end
      if place == 4 then holds[kind] = true else kinds = bit.bor(kinds, bit.lshift(1, kind)) end
      stored = stored + 1
      changes[stored] = change(kind, key)
      fields[place] = fields[place] or {}
      add(fields[place], field, head .. number)
      add(fields[4], payload_field, payload)
    end
  end
  receipts[#receipts + 1] = receipt
end

-- Indexes go first: should one be broken, no data has changed, and readers check every entry.
if start and less(offered_start, start) then changes[stored + 1] = change(0, start) end
announce(job, table.concat(changes))
call_on_all('ZADD', KEYS[3], entries)
if not start or less(offered_start, start) then
  local added = call('ZADD', KEYS[2], '0', offered_start .. job)
  count_jobs(start and added - call('ZREM', KEYS[2], start .. job) or added)
  start = offered_start
end
call_on_all('ZREM', KEYS[3], stale)
if not format then call('HSET', KEYS[1], 'format', '1') end
puts = puts + math.max(stored - 1, 0)
-- The record is written even if no fact won, so that a WAIT after a retry has a write to wait for.
add(fields[4], 'job', pack(JOB, start, newest, epoch, kinds, puts, math.max(bytes + growth, 0)))
for place = 4, #KEYS do
  if fields[place] then call_on_all('HSET', KEYS[place], fields[place]) end
end
-- Last, so that tries that a denied command cuts short do not add up to a size that expiry acts on.
if growth ~= 0 then call('HINCRBY', KEYS[1], 'bytes', growth) end
return table.concat(receipts)
