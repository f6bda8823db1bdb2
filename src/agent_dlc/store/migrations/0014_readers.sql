-- The revision of the span readers that last assembled it. They began at 1.
ALTER TABLE sessions ADD COLUMN reader INTEGER DEFAULT 1;
