module shop

go 1.18

require example.com/ledger v1.0.0

replace example.com/ledger => ./ledger
