# Threads that sleep until another wakes them, while two more compete for the GVL.

JOBS = Thread::Queue.new
LOCK = Mutex.new

def spinning = loop { 1000.times { |number| number * number } }
def consuming = loop { JOBS.pop }
def locking = loop { LOCK.synchronize { sleep 0.02 } }
def joining = loop { Thread.new { sleep 0.02 }.join }

%i[spinning spinning consuming locking locking joining].each { |job| Thread.new { send(job) } }
puts "ready"
$stdout.flush
loop do
  sleep 0.02
  JOBS << 1
end
