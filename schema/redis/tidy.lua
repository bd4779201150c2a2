#!lua flags=allow-oom
-- Removes some hundreds of the history entries that erased jobs left behind.
--
-- KEYS: marker, history, erased; then for each ARGV: the erased heads, and the live heads of the
--   same job and kind, since the job may have started afresh.
-- ARGV: fields of `erased`, token(8) .. kind .. job. The value there is how far the work has come.
local budget = 400
call('ZREM', KEYS[2], '')  -- A full Redis 6 lets a script grow a key only once it has written.
for i, field in ipairs(ARGV) do
  local erased, live = KEYS[2 * i + 2], KEYS[2 * i + 3]
  local cursor = call('HGET', KEYS[3], field)
  if cursor then
    local kind, job = field:byte(9), sub(field, 10)
    local page = call('HSCAN', erased, cursor, 'COUNT', budget)
    local heads, stale = page[2], {}
    local afresh = call('TYPE', live).ok == 'hash'
    for j = 1, #heads, 2 do
      local key, head = heads[j], heads[j + 1]
      local again = afresh and call('HGET', live, key)
      if not is_torn(head) and not (again and sub(again, 1, 8) == sub(head, 1, 8)) then
        stale[#stale + 1] = history_entry(kind, key, head, job)
      end
    end
    call_on_all('ZREM', KEYS[2], stale)
    if page[1] == '0' then
      call('UNLINK', erased)
      call('HDEL', KEYS[3], field)
    else
      call('HSET', KEYS[3], field, page[1])
    end
    budget = budget - #heads / 2 - 2
    if budget <= 0 then break end
  end
end
return 0
