#!lua flags=allow-oom
-- Checks one hash of a job, a page at a time: that its facts are whole and in the indexes.
--
-- KEYS: marker, starts, history, the job, the hash to check, an unused name for what is set aside.
-- ARGV: '1' to repair, the job, the hash's kind (0 for the job's own), the kinds that history lists
--   (a byte each), the cursor ('' to check only that the hash belongs to a job).
-- Returns the next cursor, the job's kinds that have a hash, its bytes, and a list of faults.
local repair, job, kind, cursor = ARGV[1] == '1', ARGV[2], tonumber(ARGV[3]), ARGV[5]
local faults = {}
local function fault(text)
  faults[text] = (faults[text] or 0) + 1
  return repair
end

local function check_fact(fact_kind, key, field, head)
  if is_torn(head) or call('HEXISTS', KEYS[4], string.char(fact_kind) .. key) == 0 then
    if fault('damaged facts') then
      call('HSET', KEYS[6], field, head)
      call('HDEL', KEYS[5], field)
    end
  elseif ARGV[4]:find(string.char(fact_kind), 1, true) then
    local entry = history_entry(fact_kind, key, head, job)
    if not call('ZSCORE', KEYS[3], entry) and fault('facts missing from the history index') then
      call('ZADD', KEYS[3], '0', entry)
    end
  end
end

local record = call('TYPE', KEYS[4]).ok == 'hash' and call('HGET', KEYS[4], 'job')
local start, newest, epoch, kinds, puts, bytes = nil, nil, nil, 0, 0, 0
if record and #record == JOB_SIZE then
  start, newest, epoch, kinds, puts, bytes = decode(JOB, record)
end
local expected = start and (kind == 0 or bit.band(kinds, bit.lshift(1, kind)) ~= 0)
local found = call('TYPE', KEYS[5]).ok
local next_cursor = '0'

if found ~= 'none' and (not expected or (found ~= 'hash' and cursor ~= '')) and
    fault('keys that are damaged or have lost their job') then
  call('RENAME', KEYS[5], KEYS[6])
end
if expected and cursor ~= '' then
  if found == 'hash' and kind == 0 then
    if not call('ZSCORE', KEYS[2], start .. job) and fault('entries missing from the index') then
      call('ZADD', KEYS[2], '0', start .. job)
    end
    for plain_kind = 1, 31 do
      local field = plain_field(plain_kind)
      local head = call('HGET', KEYS[4], field)
      if head then check_fact(plain_kind, '', field, head) end
    end
  elseif found == 'hash' then
    local page = call('HSCAN', KEYS[5], cursor, 'COUNT', '300')
    next_cursor = page[1]
    for i = 1, #page[2], 2 do check_fact(kind, page[2][i], page[2][i], page[2][i + 1]) end
  elseif found == 'none' then
    fault('lost keys')
  end
  if repair and call('EXISTS', KEYS[5]) == 0 then
    kinds = bit.band(kinds, bit.bnot(bit.lshift(1, kind)))
    call('HSET', KEYS[4], 'job', pack(JOB, start, newest, epoch, kinds, puts, bytes))
  end
end

local report = {}
for text, count in pairs(faults) do report[#report + 1] = text .. ': ' .. count end
return {next_cursor, kinds, bytes, report}
