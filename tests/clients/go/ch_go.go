package main

import (
	"context"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
)

type chGo struct{ conn *ch.Client }

func openChGo(ctx context.Context, address string) (client, error) {
	conn, err := ch.Dial(ctx, ch.Options{
		Address:     address,
		Database:    database,
		User:        user,
		Password:    password,
		Compression: ch.CompressionZSTD,
	})
	if err != nil {
		return nil, err
	}
	return chGo{conn}, conn.Ping(ctx)
}

func (c chGo) insert(ctx context.Context, table string, rows []payment) error {
	var (
		id       proto.ColUInt32
		name     proto.ColStr
		amount   proto.ColDecimal64
		currency = new(proto.ColStr).LowCardinality()
		at       proto.ColDateTime
		note     = new(proto.ColStr).Nullable()
		tags     = new(proto.ColStr).Array()
	)
	for _, row := range rows {
		id.Append(row.ID)
		name.Append(row.Name)
		amount.Append(proto.Decimal64(row.Cents))
		currency.Append(row.Currency)
		at.Append(row.At)
		if row.Note == nil {
			note.Append(proto.Null[string]())
		} else {
			note.Append(proto.NewNullable(*row.Note))
		}
		tags.Append(row.Tags)
	}
	input := proto.Input{
		{Name: "id", Data: &id},
		{Name: "name", Data: &name},
		{Name: "amount", Data: proto.Alias(&amount, "Decimal(18, 2)")},
		{Name: "currency", Data: currency},
		{Name: "at", Data: &at},
		{Name: "note", Data: note},
		{Name: "tags", Data: tags},
	}
	return c.conn.Do(ctx, ch.Query{Body: input.Into(table), Input: input})
}

func (c chGo) strings(ctx context.Context, query string) (values []string, err error) {
	var column proto.ColStr
	err = c.conn.Do(ctx, ch.Query{
		Body:   query,
		Result: proto.Results{{Data: &column}},
		OnResult: func(context.Context, proto.Block) error {
			for row := range column.Rows() {
				values = append(values, column.Row(row))
			}
			return nil
		},
	})
	return values, err
}

func (chGo) code(err error) int {
	if exception, ok := ch.AsException(err); ok {
		return int(exception.Code)
	}
	return 0
}
