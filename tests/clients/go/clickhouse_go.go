package main

import (
	"context"
	"errors"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/shopspring/decimal"
)

type clickhouseGo struct{ conn clickhouse.Conn }

func openClickhouseGo(ctx context.Context, address string, wire clickhouse.Protocol) (client, error) {
	conn, err := clickhouse.Open(&clickhouse.Options{
		Protocol:    wire,
		Addr:        []string{address},
		Auth:        clickhouse.Auth{Database: database, Username: user, Password: password},
		Compression: &clickhouse.Compression{Method: clickhouse.CompressionLZ4},
	})
	if err != nil {
		return nil, err
	}
	return clickhouseGo{conn}, conn.Ping(ctx)
}

func (c clickhouseGo) insert(ctx context.Context, table string, rows []payment) error {
	batch, err := c.conn.PrepareBatch(ctx, "INSERT INTO "+table)
	if err != nil {
		return err
	}
	for _, row := range rows {
		amount := decimal.New(row.Cents, -2)
		err := batch.Append(row.ID, row.Name, amount, row.Currency, row.At, row.Note, row.Tags)
		if err != nil {
			return err
		}
	}
	return batch.Send()
}

func (c clickhouseGo) strings(ctx context.Context, query string) (values []string, err error) {
	rows, err := c.conn.Query(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var value string
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}

func (clickhouseGo) code(err error) int {
	var exception *clickhouse.Exception
	if errors.As(err, &exception) {
		return int(exception.Code)
	}
	return 0
}
