-- Runs a batch of operations: reads the clock and the keys, has run.lua work on them, and saves with an expiry.
-- It decides nothing itself. batch.ts writes its argument and reply.ts reads its reply. docs/format.md describes what
-- it stores. scripts/build-lua.ts fills in each `include_run` and `require`.
-- Redis spends its time here, so it makes few tables and strings.
--
-- KEYS     each key once, then the receipt's if there is a sequence number
-- ARGV[1]  the caller's time in 13 characters, for servers that deny TIME; the sequence number in 6 bytes, or 0; then
--          fields that each end in a zero byte, and are empty for "none". First the batch's:
--            whether any rule keeps a log; and, if any key is used twice, a JSON list of the index in KEYS for each use
--          then runs of operations that ask the same of different keys:
--            the step; the user's time; how many sets of keys; how many times over each is asked; how many checks
--          each followed by its checks:
--            the algorithm; whether it keeps a log; limit; window; capacity; cost; any other fields, as JSON

local KEYS, batch, call, try, pack, unpack_bytes = KEYS, ARGV[1], redis.call, redis.pcall, struct.pack, struct.unpack
local math, key_count = math, #KEYS

local sequence, log, uses, cursor = unpack_bytes('>I6ss', batch, 14)
log = log ~= '' and require('log')
uses = uses ~= '' and cjson.decode(uses)

-- MGET would copy whole logs, so beside one each key is read as it is needed. One key and its receipt do without it
-- too, for the reason given where the receipt is saved, unless GET fails. MGET takes another type for missing.
local values = log and {} or key_count == 2 and { try('GET', KEYS[1]), try('GET', KEYS[2]) }
local uses_mget = not values or values[1] and values[1].err or values[2] and values[2].err
if uses_mget then values = call('MGET', unpack(KEYS)) end

-- A batch that comes twice is answered from its receipt, and one that a later batch has overtaken does nothing.
local receipt_key, receipt, receipt_time = KEYS[key_count]
if sequence > 0 then
  receipt = values[key_count] or log and call('MGET', receipt_key)[1]
  if receipt and #receipt >= 16 then
    local last
    last, receipt_time = unpack_bytes('<dd', receipt)
    if last == sequence then return receipt end
    if last > sequence then return '' end
  end
end

local time = try('TIME')
local server_now = time.err and string.sub(batch, 1, 13) + 0 or time[1] * 1000 + time[2] / 1000
server_now = server_now - server_now % 1

-- Two tables that have done their job serve again. `ttls` has an entry for each key to save: 0 deletes it, and a minus
-- sign says that the expiry that it has is likely to be right.
local reply, replies, ttls, used_so_far = time, 0, ARGV, 0
ttls[1] = false

while cursor <= #batch do
  local step, own_now, sets, repeats, width
  step, own_now, sets, repeats, width, cursor = unpack_bytes('sssss', batch, cursor)
  own_now, repeats = own_now ~= '' and own_now + 0, repeats == '1' and 1 or repeats + 0
  local now = own_now or server_now
  if width == '1' then
    include_run(runStep, 1)
  elseif width == '2' and step == 'consume' then
    include_run(decide, 2)
  elseif width == '3' and step == 'consume' then
    include_run(decide, 3)
  else
    width = width + 0
    include_run(runStep, width)
  end
end

if replies == 1 then
  reply = pack('<ddc0', sequence, server_now, reply[1])
else
  reply = pack('<dd', sequence, server_now) .. table.concat(reply, '', 1, replies)
end
if sequence > 0 then
  -- A lone decision pays for its receipt by itself, so that is patched too if it was written in this minute.
  if key_count == 2 and receipt_time and receipt_time >= server_now - server_now % 60000 and #receipt == #reply then
    call('SETRANGE', receipt_key, '0', reply)
  else
    -- Redis keeps the memory of MGET's second key for the next value that fits. It must be no client's twelve bytes.
    if uses_mget and KEYS[2] and #reply > #KEYS[2] then call('SET', receipt_key, '') end
    call('SET', receipt_key, reply, 'EX', '86400')
  end
end

local last_ttl, ttl_text
for index = 1, key_count do
  local ttl = ttls[index]
  if ttl then
    local key, value = KEYS[index], values[index]
    if ttl == 0 then
      call('DEL', key)
    elseif ttl > 0 or call('PTTL', key) < -ttl or try('SETRANGE', key, '0', value) ~= #value then
      if ttl ~= last_ttl then last_ttl, ttl_text = ttl, string.format('%d', ttl < 0 and -ttl or ttl) end
      if log and type(value) == 'table' then log.save(key, value, ttl_text) else call('SET', key, value, 'PX', ttl_text) end
    end
  end
end
return reply
