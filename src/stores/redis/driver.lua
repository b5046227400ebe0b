-- Runs a batch of operations: reads the clock, loads states, calls the compiled steps, and saves with an expiry.
-- It decides nothing itself. batch.ts writes its arguments and reads its reply; docs/format.md describes what it stores.
-- Redis spends its time here, so it makes no table for a key, and starts lists with a `false` to spare a reallocation.
--
-- KEYS     each key once, then the receipt's if there is a sequence number
-- ARGV[1]  the batch's sequence number, or 0 for a batch that needs no receipt
-- ARGV[2]  the caller's time, for servers that deny TIME
-- ARGV[3]  JSON: the shapes (a step, perhaps a time, its checks); if any key is used twice, the index in KEYS for each
--          use; and the runs of operations that share a shape

local KEYS, call, pack, unpack_bytes, format = KEYS, redis.call, struct.pack, struct.unpack, string.format

-- One flat list, since each JSON object or list costs several allocations.
local batch, cursor, log = cjson.decode(ARGV[3]), 2, nil
local shapes = { false }
for i = 1, batch[1] do
  local step, checks = batch[cursor], { false }
  local run = load_module((step == 'consume' or step == 'peek') and 'decide' or 'amend')[step]
  shapes[i] = { run, checks, batch[cursor + 1], step == 'consume' }
  cursor = cursor + 3
  for j = 1, batch[cursor - 1] do
    local algorithm, rare = load_module(batch[cursor]).default, batch[cursor + 5]
    local check = {
      algorithm = algorithm, limit = batch[cursor + 1], windowMs = batch[cursor + 2], capacity = batch[cursor + 3],
      cost = batch[cursor + 4],
    }
    if rare then for name, value in next, rare do check[name] = value end end
    if algorithm.keepsLog then log = load_module('log') end
    checks[j], cursor = check, cursor + 6
  end
end
local uses = batch[cursor]

-- MGET would copy whole logs, so beside one each key is read as it is needed. Another type counts as missing.
local values = log and {} or call('MGET', unpack(KEYS))

-- A batch that comes twice is answered from its receipt, and one that a later batch has overtaken does nothing.
local sequence = tonumber(ARGV[1])
if sequence > 0 then
  local receipt = values[#KEYS] or log and redis.pcall('MGET', KEYS[#KEYS])[1]
  if receipt and #receipt >= 16 then
    local last = unpack_bytes('<d', receipt)
    if last == sequence then return receipt end
    if last > sequence then return '' end
  end
end

local time = redis.pcall('TIME')
local server_now = time.err and tonumber(ARGV[2]) or time[1] * 1000 + math.floor(time[2] / 1000)

-- Times are below 2^43. That leaves bits to mark a layout, and tells a state from any text.
local reply, replies = { pack('<dd', sequence, server_now), false }, 1
local scratch, states, ttls, used_so_far = { false }, { false }, { false }, 0

for r = cursor + 1, #batch, 3 do
  local shape, repeats = shapes[batch[r]], batch[r + 2]
  local run, checks, own_now, is_consume = shape[1], shape[2], shape[3], shape[4]
  local width, now = #checks, own_now or server_now
  for j = 1, width do
    scratch[j] = scratch[j] or { at = 0, used = 0, extra = 0, bannedUntil = 0, free = 0, waitMs = 0, changed = false }
  end

  for _ = 1, batch[r + 1] do
    for j = 1, width do
      local index = uses and uses[used_so_far + j] or used_so_far + j
      local value, state = values[index], scratch[j]
      if log and checks[j].algorithm.keepsLog then
        state = value or log.load(KEYS[index])
        values[index] = state
      else
        if value == nil then value = call('MGET', KEYS[index])[1] end
        local at, used, extra, banned_until = 0, 0, 0, 0
        local length = value and #value
        if length == 12 then
          at, used, extra = unpack_bytes('>I6I3I3', value)
          if at < 2 ^ 43 then
          elseif at < 2 ^ 44 then
            at, used, extra = at - 2 ^ 43, (used - used % 256) / 256, used % 256 * 2 ^ 24 + extra
          else
            at, used, extra = at - 2 ^ 44, used * 2 ^ 24 + extra, 0
          end
        elseif length == 24 then
          at, used, extra, banned_until = unpack_bytes('>I6I6I6I6', value)
        end
        if at >= 2 ^ 43 or banned_until >= 2 ^ 43 then at, used, extra, banned_until = 0, 0, 0, 0 end
        state.at, state.used, state.extra, state.bannedUntil, state.changed = at, used, extra, banned_until, false
      end
      states[j] = state
    end

    for repeats_left = repeats - 1, 0, -1 do
      run(checks, states, now)
      for j = 1, width do
        local state = states[j]
        local at, used, extra, banned_until, wait = state.at, state.used, state.extra, state.bannedUntil, state.waitMs
        local is_log, value = log and state.entries, nil
        if used > 2 ^ 47 then used = 2 ^ 47 end
        if is_log then
          state.used, extra = used, extra < state.size and state.entries[extra + 1] or 0
        elseif banned_until > 0 then
        elseif used < 2 ^ 24 and extra < 2 ^ 24 then
          value = pack('>I6I3I3', at, used, extra)
        elseif used < 2 ^ 16 and extra < 2 ^ 32 then
          value = pack('>I6I2I4', at + 2 ^ 43, used, extra)
        elseif extra == 0 then
          value = pack('>I6I6', at + 2 ^ 44, used)
        end
        -- Most answers are just the twelve bytes that are about to be stored.
        replies = replies + 1
        reply[replies] = wait == 0 and value or pack('<Bddddd', 255, at, used, extra, banned_until, wait)

        if repeats_left == 0 then
          local index = uses and uses[used_so_far + j] or used_so_far + j
          -- A refusal changes nothing, but still gives a key back the expiry that it has lost.
          if state.changed or (is_consume and values[index] ~= false and call('PTTL', KEYS[index]) == -1) then
            local check = checks[j]
            local expiry = check.algorithm.clearAt(state, check)
            local ttl = (expiry > banned_until and expiry or banned_until) - now
            -- A test's clock may stand still while Redis' runs on.
            if ttl > 2 ^ 39 then ttl = 2 ^ 39 elseif own_now and ttl > 0 and ttl < 60000 then ttl = 60000 end
            ttls[index] = ttl
            if not is_log then values[index] = value or pack('>I6I6I6I6', at, used, extra, banned_until) end
          end
        end
      end
    end
    used_so_far = used_so_far + width
  end
end

reply = table.concat(reply, '', 1, replies)
if sequence > 0 then
  -- Redis keeps the memory of MGET's second key for the next value that fits. It must be no client's twelve bytes.
  if KEYS[2] and #reply > #KEYS[2] then call('SET', KEYS[#KEYS], '') end
  call('SET', KEYS[#KEYS], reply, 'EX', '86400')
end

local last_ttl, ttl_text
for index = 1, #KEYS do
  local ttl = ttls[index]
  if not ttl then
  elseif ttl <= 0 then
    call('DEL', KEYS[index])
  else
    if ttl ~= last_ttl then last_ttl, ttl_text = ttl, format('%d', ttl) end
    if log and type(values[index]) == 'table' then
      log.save(KEYS[index], values[index], ttl_text)
    else
      call('SET', KEYS[index], values[index], 'PX', ttl_text)
    end
  end
end
return reply
