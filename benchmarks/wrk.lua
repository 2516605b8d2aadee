-- Sends the NUL-separated requests of a file in turn, and ends with one line of JSON.
local requests, turn = {}, 0

function init(arguments)
  for text in io.open(arguments[1], "rb"):read("*a"):gmatch("[^%z]+") do
    requests[#requests + 1] = text
  end
end

function request()
  turn = turn % #requests + 1
  return requests[turn]
end

function done(summary, latency)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(('{"calls":%d,"failures":%d,"median_us":%d}'):format(summary.requests, failures, latency:percentile(50)))
end
