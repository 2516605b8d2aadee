"""Errors that are not in English."""

# ruff: noqa: RUF001

import json

import pytest

from tests.verdicts.replies import answered, failure, listed, text_result, unflagged

ERRORS = [
    ("查询失败：请求过于频繁，请稍后再试", "rate_limited"),
    ("错误：没有读取该表的权限", "forbidden"),
    ("错误: 只允许执行SELECT语句", "forbidden"),
    ("登录失败：令牌已过期", "unauthenticated"),
    ("获取看板失败: 连接数据库失败", "dependency_failed"),
    ("获取看板失败，状态码：503", "dependency_failed"),
    ("请求超时", "dependency_timeout"),
    ("看板不存在: q7", "not_found"),
    ("未找到看板 q7", "not_found"),
    ("看板已存在", "conflict"),
    ("参数错误：limit 必须是正整数", "invalid_arguments"),
    ("query 不能为空", "invalid_arguments"),
    ("错误：数量不能为负数", "invalid_arguments"),
    ("页码 9 超出范围", "invalid_arguments"),
    ("保存失败: [Errno 13] Permission denied", "forbidden"),
    ("读取失败：文件已损坏", "crashed"),
    ("エラー: ボードが見つかりません", "not_found"),
    ("エラーが発生しました: 権限がありません", "forbidden"),
    ("오류: 보드를 찾을 수 없습니다", "not_found"),
    ("조회 실패: 잘못된 날짜", "invalid_arguments"),
    ("Ошибка: доступ запрещён", "forbidden"),
    ("Доска q7 не найдена", "not_found"),
    ("Error al leer el tablero: permiso denegado", "forbidden"),
    ("Erro: a data é obrigatória", "invalid_arguments"),
    ("Erreur lors de la lecture : tableau introuvable", "not_found"),
    ("Fehler beim Laden: Zeitüberschreitung", "dependency_timeout"),
    ("Fehler: zu viele Anfragen", "rate_limited"),
]


@pytest.mark.parametrize(("text", "reason"), ERRORS)
def test_an_error_gets_its_verdict_with_or_without_the_flag(text, reason):
    assert (failure(text)["reason"], unflagged(text)["reason"]) == (reason, reason)


def test_characters_may_be_sent_without_escapes():
    reply = json.dumps({"id": 1, **text_result("看板不存在")}, ensure_ascii=False).encode()
    assert answered(listed(), reply)["reason"] == "not_found"


@pytest.mark.parametrize(
    "text",
    [
        "未找到相关结果",
        "没有错误",
        "已创建工单：登录失败",
        "查询成功，共 3 条错误日志",
        "错误率: 0.2%",
        "失败任务: 3",
        "# 常见错误\n\n权限不足时请联系管理员。",
        "エラーはありません",
        "Keine Ergebnisse",
        "Ничего не найдено",
    ],
)
def test_a_result_that_is_about_errors(text):
    assert unflagged(text)["outcome"] == "success"


@pytest.mark.parametrize("value", ["权限不足", "请求过于频繁", "Zugriff verweigert", "доступ запрещён"])
def test_a_caller_cannot_choose_the_verdict(value):
    assert failure(f"no such table: {value}", {"query": f"select * from {value}"})["reason"] == "not_found"


def test_a_summary_keeps_no_foreign_word():
    assert failure("看板不存在: 工资")["error_summary"].isascii()
