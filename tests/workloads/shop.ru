# A Sinatra application with one planted slow method. /stackprof answers with the samples that
# stackprof has taken of each method since the last such request.

require "erb"
require "json"
require "sinatra/base"

class Cart
  def initialize(size) = @prices = Array.new(size) { |index| index * 37 % 101 }
  def rows = @prices.map { |price| { price: price, label: format("%05d", price) } }

  def slow_discount
    best = index = 0
    while (index += 1) < 12_000
      best = index if index * index % 1009 > best % 1009
    end
    best
  end
end

class Shop < Sinatra::Base
  get "/cart" do
    cart = Cart.new(40)
    erb "<%= JSON.generate(rows) %> <%= discount %>", locals: { rows: cart.rows, discount: cart.slow_discount }
  end

  get "/stackprof" do
    require "stackprof"
    frames = StackProf.stop ? StackProf.results[:frames].values : []
    StackProf.start(mode: :cpu, interval: 1000)
    JSON.generate(frames.map { |frame| frame.slice(:name, :samples) })
  end
end

run Shop
