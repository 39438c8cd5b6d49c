-- The twin of count/quota.rs, which explains the arithmetic. One conformance suite holds both.
--
-- Each ARGV is one command, packed by command.rs. It acts on the key in the same place.
-- A counter's value is "<ends> <amount>", and its key expires when it ends.
-- Returns the time, then for each command: done (1 or 0), ends, amount.

local call, format, ceil, min, max = redis.call, string.format, math.ceil, math.min, math.max
local MAX_COUNT = 10000000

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
  if not ends then return 0, 0, true end
  ends, amount = ends + 0, amount + 0
  if ends <= now or amount > MAX_COUNT then return 0, 0, true end
  if ends > now + span then return save(key, now + span, amount) end
  return ends, amount, true
end

local function bucket(key, rate, drops)
  local drain = ceil(drops / rate)
  return save(key, now + drain, drain * rate - drops)
end

local function count(verb, key, leaky, rate, room, per, cost, charge_ends)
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

local reply = { now }
for index, key in ipairs(KEYS) do
  local verb, leaky, rate, room, per, cost, stamp = struct.unpack('<c1Bddddd', ARGV[index])
  local at = 3 * index
  if verb == 'o' then
    reply[at - 1], reply[at], reply[at + 1] = once(key, stamp, per)
  else
    reply[at - 1], reply[at], reply[at + 1] =
      count(verb, key, leaky == 1, rate, room, per, cost, stamp)
  end
end
return reply
