#!lua flags=no-writes
-- Reads a job's keyed facts in one step, for a job that changes too often to be read in pages.
--
-- KEYS: marker, the job, then its hash for each kind in ARGV[1].
-- ARGV: the kinds (a byte each); for each, 1 if payloads are wanted; how many fields of the job's
--   own hash to fetch; those fields; then the keys wanted, or none for all.
-- Returns the values of those fields, then for each kind a list of key, head, payload, ...
local first_key = 4 + ARGV[3]
local answer = {call('HMGET', KEYS[2], unpack(ARGV, 4, first_key - 1))}
for i = 1, #ARGV[1] do
  local keys = first_key > #ARGV and call('HKEYS', KEYS[2 + i]) or {}
  for j = first_key, #ARGV do keys[#keys + 1] = ARGV[j] end
  local found = {}
  for _, key in ipairs(keys) do
    local head = call('HGET', KEYS[2 + i], key)
    if head then
      local size = #found
      found[size + 1], found[size + 2] = key, head
      found[size + 3] = ARGV[2]:byte(i) == 0 and '' or
                            call('HGET', KEYS[2], sub(ARGV[1], i, i) .. key)
    end
  end
  answer[i + 1] = found
end
return answer
