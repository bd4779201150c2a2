#!lua flags=allow-oom
-- Removes one job in constant time. Its history entries are left to tidy.lua, which finds them
-- through the hashes of heads that are renamed here.
--
-- KEYS: marker, starts, history, erased, the job; then for each kind that has a hash: that hash,
--   and its name from now on; then the feed.
-- ARGV: the job, its record as the caller saw it, the newest time allowed(8), the kinds that
--   history lists (a byte each); then for each hash its field in `erased`, or '' to drop it now.
-- Returns 1, or 0 if the job has changed so that the caller must look again.
local job, seen = ARGV[1], ARGV[2]
local record = call('HGET', KEYS[5], 'job')
if not record or #record ~= JOB_SIZE then return 0 end
local start, newest, _, kinds, _, bytes = decode(JOB, record)
if record ~= seen and (less(ARGV[3], newest) or kinds ~= select(4, decode(JOB, seen))) then
  return 0
end

local stale = {}
for _, kind in ipairs({ARGV[4]:byte(1, -1)}) do
  local head = call('HGET', KEYS[5], plain_field(kind))
  if head and not is_torn(head) then stale[#stale + 1] = history_entry(kind, '', head, job) end
end
-- Whatever could fail halfway fails now.
call('HLEN', KEYS[4])
call('RENAME', KEYS[5], KEYS[5])
call('ZREM', KEYS[3], '')
call('ZREM', KEYS[2], '')
announce(job, change(0, start))

call('UNLINK', KEYS[5])
call_on_all('ZREM', KEYS[3], stale)
count_jobs(-call('ZREM', KEYS[2], start .. job))
for i = 5, #ARGV do
  local heads, renamed = KEYS[2 * i - 4], KEYS[2 * i - 3]
  if ARGV[i] ~= '' and call('TYPE', heads).ok == 'hash' then
    call('RENAME', heads, renamed)
    call('HSET', KEYS[4], ARGV[i], '0')
  else
    call('UNLINK', heads)
  end
end
if format and bytes > 0 and call('HINCRBY', KEYS[1], 'bytes', -bytes) <= 0 then
  call('HDEL', KEYS[1], 'bytes')
end
return 1
