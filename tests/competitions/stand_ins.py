"""Small raw files in each competition's schema. A column is a function of (random, rows)."""

from functools import cache

import numpy as np
import pandas as pd

from competitions import claims, flights
from pipeline.tables import Tables

N_TRAIN, N_TEST = 300, 60


def whole(low, high):
    return lambda random, n: random.integers(low, high + 1, n)


def real(low, high):
    return lambda random, n: random.uniform(low, high, n).round(3)


def one_of(*values):
    return lambda random, n: random.choice(values, n)


def named(prefix, count):
    return one_of(*(f"{prefix}{number}" for number in range(1, count + 1)))


def serial(first=1):
    return lambda _, n: np.arange(first, first + n)


def days(start, end, form="%Y-%m-%d"):
    return one_of(*pd.date_range(start, end).strftime(form))


def each(names, column):
    return dict.fromkeys(names.split(), column)


def table(n, columns):
    random = np.random.default_rng([n, len(columns)])
    return pd.DataFrame({k: c(random, n) if callable(c) else c for k, c in columns.items()})


def split(columns, outcomes, key="id", n_train=N_TRAIN, n_test=N_TEST):
    rows = table(n_train + n_test, {key: serial()} | columns | outcomes)
    return rows[:n_train], rows[n_train:].drop(columns=list(outcomes))


def sample(test, key, *outputs):
    return test[[key]].assign(**dict.fromkeys(outputs, 0))


def amazon_access():
    roles = """RESOURCE MGR_ID ROLE_ROLLUP_1 ROLE_ROLLUP_2 ROLE_DEPTNAME ROLE_TITLE
        ROLE_FAMILY_DESC ROLE_FAMILY ROLE_CODE"""
    train, test = split(each(roles, whole(117000, 117020)), {"ACTION": one_of(0, 1, 1)})
    return {"train.csv": train.drop(columns="id"), "test.csv": test}


def berka():
    def dated(start, end):
        return days(start, end, "%y%m%d")

    account, n = whole(1, N_TRAIN), N_TRAIN
    loan = {"loan_id": serial(5000), "account_id": serial(), "date": dated("1996", "1998")}
    loan |= {"amount": whole(5000, 99000), "duration": one_of(12, 24), "payments": real(300, 9000)}
    trans = {"trans_id": serial(), "account_id": account, "date": dated("1995", "1998")}
    trans |= {"type": one_of("credit", "withdrawal"), "amount": real(1, 9000)}
    trans |= {"operation": one_of("credit in cash", "withdrawal in cash", "")}
    trans |= {"balance": real(-500, 50000), "k_symbol": one_of("", "household", "sanction")}
    opened = {"account_id": serial(), "district_id": whole(1, 9), "date": dated("1993", "1995")}
    owner = {"disp_id": serial(), "client_id": serial(), "account_id": serial(), "type": "OWNER"}
    born = {"birth_number": one_of("706213", "450204"), "district_id": whole(1, 9)}
    card = {"card_id": serial(), "disp_id": serial(), "type": one_of("classic", "gold")}
    figures = {f"A{number}": whole(1, 9000) for number in range(4, 17)}
    return {
        "loan.asc": table(n, loan | {"status": one_of(*"AABCCD")}),
        "account.asc": table(n, opened | {"frequency": named("POPLATEK ", 3)}),
        "trans_subset.csv": table(8 * n, trans | each("bank account", "")),
        "disp.asc": table(n, owner),
        "client.asc": table(n, {"client_id": serial()} | born),
        "card.asc": table(60, card | {"issued": days("1995", "1998", "%y%m%d 00:00:00")}),
        "district.asc": table(9, {"A1": serial()} | each("A2 A3", named("town ", 9)) | figures),
    }


def bike_sharing():
    hours = pd.date_range("2011-01-01", "2011-03-01", freq="3h")
    columns = {"datetime": hours} | each("season weather", whole(1, 4))
    columns |= each("holiday workingday", whole(0, 1)) | {"humidity": whole(0, 100)}
    columns |= each("temp atemp windspeed", real(0, 40)) | each("casual registered", whole(1, 99))
    rows = table(len(hours), columns)
    train = rows.assign(count=rows["casual"] + rows["registered"])[hours.day < 20]
    test = rows[hours.day >= 20].drop(columns=["casual", "registered"])
    submission = sample(test, "datetime", "count")
    return {"train.csv": train, "test.csv": test, "sampleSubmission.csv": submission}


def house_prices():
    grades = """ExterQual ExterCond BsmtQual BsmtCond HeatingQC KitchenQual FireplaceQu GarageQual
        GarageCond PoolQC"""
    labels = """MSZoning Street Alley LotShape LandContour Utilities LotConfig LandSlope
        Neighborhood Condition1 Condition2 BldgType HouseStyle RoofStyle RoofMatl Exterior1st
        Exterior2nd MasVnrType Foundation Heating CentralAir Electrical GarageType PavedDrive Fence
        MiscFeature SaleType SaleCondition"""
    areas = """LotFrontage LotArea MasVnrArea BsmtFinSF1 BsmtFinSF2 BsmtUnfSF TotalBsmtSF 1stFlrSF
        2ndFlrSF LowQualFinSF GrLivArea GarageArea WoodDeckSF OpenPorchSF EnclosedPorch 3SsnPorch
        ScreenPorch PoolArea MiscVal"""
    counts = """MSSubClass OverallQual OverallCond BsmtFullBath BsmtHalfBath FullBath HalfBath
        BedroomAbvGr KitchenAbvGr TotRmsAbvGrd Fireplaces GarageCars MoSold"""
    columns = each(grades, one_of("NA", "Fa", "TA", "Gd", "Ex")) | each(labels, named("Kind", 3))
    columns |= each(areas, whole(1, 200)) | each(counts, whole(1, 5))
    columns |= each("YearBuilt YearRemodAdd GarageYrBlt", whole(1950, 2005))
    columns |= each("BsmtFinType1 BsmtFinType2 GarageFinish", one_of("NA", "Unf"))
    columns |= {"BsmtExposure": one_of("No", "Gd"), "Functional": one_of("Typ", "Mod")}
    train, test = split(
        columns | {"YrSold": whole(2006, 2010)}, {"SalePrice": real(5e4, 4e5)}, "Id"
    )
    submission = sample(test, "Id", "SalePrice")
    return {"train.csv": train, "test.csv": test, "sample_submission.csv": submission}


def mq2008():
    def part(number):
        rows = table(60 + number, {n: real(0, 1) for n in range(1, 47)} | {0: whole(0, 2)})
        return "".join(
            f"{grade:.0f} qid:{100 * number + row // 8} "
            + " ".join(f"{n}:{value}" for n, value in enumerate(values, 1))
            + " #docid = GX0\n"
            for row, (*values, grade) in enumerate(rows.to_numpy())
        )

    return {f"S{number}.txt": part(number) for number in range(1, 6)}


def otto():
    counts = {f"feat_{number}": one_of(0, 0, 0, 1, 2, 7) for number in range(1, 94)}
    train, test = split(counts, {"target": named("Class_", 9)})
    submission = sample(test, "id", *sorted(set(train["target"])))
    train = train.sort_values("target")
    return {"train.csv": train, "test.csv": test, "sampleSubmission.csv": submission}


def telstra():
    train, test = split({"location": named("location ", 30)}, {"fault_severity": whole(0, 2)})
    n = N_TRAIN + N_TEST

    def children(name, rows, **others):
        kinds = named("feature " if name == "log_feature" else f"{name} ", 5)
        frame = table(rows, {"id": whole(1, n) if rows > n else serial(), name: kinds} | others)
        return {f"{name}.csv": frame.drop_duplicates(["id", name])}

    return {
        "train.csv": train,
        "test.csv": test,
        "sample_submission.csv": sample(test, "id", "predict_0", "predict_1", "predict_2"),
        **children("event_type", 2 * n),
        **children("log_feature", 3 * n, volume=whole(1, 50)),
        **children("resource_type", n + 50),
        **children("severity_type", n),
    }


def walmart():
    weeks = pd.date_range("2010-02-05", periods=143 + 39, freq="7D")
    keys = pd.MultiIndex.from_product([[1, 2], [1, 2], weeks], names=["Store", "Dept", "Date"])
    rows = table(len(keys), dict(keys.to_frame(index=False)) | {"Weekly_Sales": real(-9, 9000)})
    rows["IsHoliday"] = np.where(rows["Date"].dt.isocalendar()["week"] % 13, "FALSE", "TRUE")
    test = rows[rows["Date"] > weeks[142]].drop(columns="Weekly_Sales")
    ids = test[["Store", "Dept", "Date"]].astype(str).agg("_".join, axis=1)
    weekly = rows.loc[rows["Dept"] == 1, ["Store", "Date", "IsHoliday"]].reset_index(drop=True)
    figures = "Temperature Fuel_Price CPI Unemployment MarkDown1 MarkDown2 MarkDown3 MarkDown4"
    return {
        "train.csv": rows.drop(test.index),
        "test.csv": test,
        "sampleSubmission.csv": pd.DataFrame({"Id": ids, "Weekly_Sales": 0}),
        "stores.csv": table(2, {"Store": serial(), "Type": ["A", "B"], "Size": whole(1, 99999)}),
        "features.csv": table(
            len(weekly), dict(weekly) | each(f"{figures} MarkDown5", real(1, 99))
        ),
    }


def west_nile():
    def summers(*years):
        return [f"{day:%F}" for y in years for day in pd.date_range(f"{y}-06-01", f"{y}-09-30")]

    place = {"Latitude": real(41.6, 42), "Longitude": real(-87.9, -87.5)}
    traps = each("Address Street AddressNumberAndStreet", named("N OAK ", 9)) | place
    traps |= {"Species": one_of("CULEX PIPIENS", "CULEX RESTUANS", "CULEX PIPIENS/RESTUANS")}
    traps |= {"Trap": named("T00", 9)} | each("Block AddressAccuracy", whole(3, 9))
    caught = {"NumMosquitos": whole(1, 50), "WnvPresent": one_of(0, 0, 1)}
    train = table(N_TRAIN, {"Date": one_of(*summers(2007, 2009, 2011))} | traps | caught)
    test = table(N_TEST, {"Id": serial(), "Date": one_of(*summers(2008, 2010))} | traps)
    dates = np.repeat(summers(*range(2007, 2012)), 2)
    weather = {"Station": np.resize([1, 2], len(dates)), "Date": dates}
    weather |= each("Tmax Tmin Tavg Depart DewPoint WetBulb Heat Cool ResultDir", whole(1, 90))
    weather |= each("StnPressure SeaLevel ResultSpeed AvgSpeed", real(1, 30))
    weather |= each("PrecipTotal SnowFall Depth", one_of("0.00", "0.25", "  T", "M"))
    weather |= {"Sunrise": "0448", "Sunset": "1849", "CodeSum": one_of(" ", "RA BR"), "Water1": "M"}
    return {
        "train.csv": train,
        "test.csv": test,
        "sampleSubmission.csv": sample(test, "Id", "WnvPresent"),
        "weather.csv": table(len(dates), weather),
        "spray.csv": table(50, {"Date": one_of(*summers(2011)), "Time": "6:56:58 PM"} | place),
    }


def write(name, folder):
    for file, content in globals()[name]().items():
        separator = ";" if name == "berka" else ","
        text = content if isinstance(content, str) else content.to_csv(index=False, sep=separator)
        (folder / file).write_text(text)


def load_claims():
    return claims.generate(400)


@cache
def load_flights():
    """The first hours of each month."""

    def early(frame):
        time = frame["scheduled_departure"].dt
        return frame[(time.day == 1) & (time.hour < 9)].reset_index(drop=True)

    tables = flights.load()
    side = {k: early(t) if "scheduled_departure" in t else t for k, t in tables.side.items()}
    return Tables(early(tables.train), early(tables.test), side=side)
