#!lua flags=no-writes
-- Walks one shard's history from key to key, downwards, taking the latest entries of each.
--
-- KEYS: marker, history.
-- ARGV: the bound to start below, the bound to stop at, how many entries a key.
-- Returns the bound to go on from, or '' at the end; then lists of entries. A list may run on into
-- the next key, whose entries then come again in a list of their own.
local bound, answer, taken = ARGV[1], {''}, 0
while taken < 2000 do
  local entries = call('ZREVRANGEBYLEX', KEYS[2], bound, ARGV[2], 'LIMIT', '0', ARGV[3])
  local first = entries[1]
  if not first then return answer end
  answer[#answer + 1] = entries
  taken = taken + #entries
  bound = '(' .. (#first < 3 and first or sub(first, 1, 3 + decode('>I2', first, 2)))
end
answer[1] = bound
return answer
