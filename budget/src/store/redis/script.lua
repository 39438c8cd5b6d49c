-- The twin of count/quota.rs, which explains the arithmetic. One conformance suite holds both.
--
-- Each ARGV is one command, packed by command.rs. Each takes one key; a refund takes two.
-- A counter's value is "<ends> <amount>", and its key expires when it ends.
-- Returns the time, then for each command: done (1 or 0), ends, amount.

local call, format, ceil, min, max = redis.call, string.format, math.ceil, math.min, math.max

-- Read once: some servers let it advance during a script.
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- Value and expiry are set by one command, because a script that fails is not rolled back.
-- '%d' keeps every digit, where '..' would keep fourteen.
local function save(key, ends, amount)
  if ends <= now then
    call('DEL', key)
    return 0, 0
  end
  call('SET', key, format('%d %d', ends, amount), 'PXAT', format('%d', ends))
  return ends, amount
end

-- Anything that is not a live counter counts as none. One that ends later than its budget
-- allows, because the policy changed or the clock stepped back, is cut short.
local function load(key, span)
  local value = redis.pcall('GET', key)
  if type(value) ~= 'string' then return 0, 0, value end
  local ends, amount = string.match(value, '^(%d+) (%d+)$')
  ends = tonumber(ends) or 0
  if ends <= now then return 0, 0, true end
  if ends > now + span then return save(key, now + span, tonumber(amount)) end
  return ends, tonumber(amount), true
end

local function bucket(key, rate, drops)
  local drain = ceil(drops / rate)
  return save(key, now + drain, drain * rate - drops)
end

local function count(verb, key, mark, leaky, rate, room, per, cost, charge_ends, mark_ms)
  if verb == 'z' then return 1, save(key, 0, 0) end

  local unit = leaky and per or 1
  local depth, weight = room * unit, min(cost, room + 1) * unit
  local ends, amount, exists = load(key, leaky and ceil(depth / rate) or per)
  local level = amount
  if leaky then level = max(0, (ends - now) * rate - amount) end

  if verb == 'c' and level + weight <= depth then
    if leaky then return 1, bucket(key, rate, level + weight) end
    return 1, save(key, ends > 0 and ends or now + per, level + weight)
  end

  if verb == 'r' and ends > 0 and charge_ends > now and (leaky or ends == charge_ends) then
    if not call('SET', mark, '1', 'NX', 'PX', mark_ms) then return 1, ends, amount end
    if leaky then
      return 1, bucket(key, rate, max(0, level - min(weight, (charge_ends - now) * rate)))
    end
    return 1, save(key, level > weight and ends or 0, level - weight)
  end

  -- Nothing was written, so a key that has lost its expiry would stay for ever.
  if exists and call('PTTL', key) == -1 then save(key, ends, amount) end
  return 0, ends, amount
end

local function once(key, token, lifetime)
  token = format('%d', token)
  if call('SET', key, token, 'NX', 'PX', lifetime) then return 1, 0, 0 end
  if call('PTTL', key) == -1 then call('PEXPIRE', key, lifetime) end
  return redis.pcall('GET', key) == token and 1 or 0, 0, 0
end

local reply, next_key = { now }, 1
for index = 1, #ARGV do
  local verb, leaky, rate, room, per, cost, stamp, lifetime = struct.unpack('<c1Bdddddd', ARGV[index])
  local key, at = KEYS[next_key], 3 * index
  if verb == 'o' then
    reply[at - 1], reply[at], reply[at + 1] = once(key, stamp, lifetime)
  else
    reply[at - 1], reply[at], reply[at + 1] =
      count(verb, key, KEYS[next_key + 1], leaky == 1, rate, room, per, cost, stamp, lifetime)
  end
  next_key = next_key + (verb == 'r' and 2 or 1)
end
return reply
