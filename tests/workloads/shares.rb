# Spends 50%, 30% and 20% of its time below alpha, beta and gamma.

def work(rounds)
  sum = 0
  sum = (sum * 31 + rounds) % 1009 while (rounds -= 1) > 0 # the hot line
  sum
end

def alpha(unit) = work(5 * unit)
def beta(unit) = work(3 * unit)
def gamma(unit) = work(2 * unit)

def serve
  while true
    # A fixed length could fall in step with the timer.
    unit = rand(2000..6000)
    alpha(unit)
    beta(unit) # the call of beta
    gamma(unit)
  end
end

puts "ready"
$stdout.flush
serve
