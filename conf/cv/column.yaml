# A fold for each value of a column or expression.
scheme: column
column: fold
