CREATE TABLE payment (id varchar PRIMARY KEY, block_number int NOT NULL, log_index int NOT NULL, payee text NOT NULL, amount numeric NOT NULL);
CREATE INDEX ON payment (block_number);
