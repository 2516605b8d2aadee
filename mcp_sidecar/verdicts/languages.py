"""Puts the commonest error phrases of other languages into English, so that one set of cues serves them all."""

# ruff: noqa: RUF001

import re
from functools import cache

from mcp_sidecar.verdicts.echoes import Sent

_MAX_PHRASES = 24
_MAX_TRANSLATED = 2000
_NEAR = r"[^\d:：,，。\n]{0,12}?"  # a few characters of the same clause, without a status among them

# Chinese, Japanese, Korean and Russian. Where two phrases start at the same place, the earlier entry is taken.
_OTHER_SCRIPTS = {
    "no results": "(?:未|没有?)(?:找到|查询到|搜索到|发现)(?:任何|相关|匹配|符合)|ничего не найдено",
    "no errors": "(?:没有|无|未发现)(?:错误|异常)|エラー(?:なし|はありません)|오류 없음|ошибок нет",
    "rate limit exceeded": (
        "(?:过于|太)频繁|请求(?:次数)?(?:过多|太多)|限流|(?:频率|速率)(?:限制|超限|过高)"
        f"|(?:配额|额度|调用次数){_NEAR}(?:不足|用[完尽]|耗尽|超限|上限)|超[出过]{_NEAR}(?:配额|额度)"
        "|レート制限|リクエストが多すぎ|요청이 너무 많|요청 한도|слишком много запросов|превышен лимит запросов"
    ),
    "authentication failed": (
        "(?:认证|鉴权|身份验证|登录)(?:失败|错误|已?过期|已?失效)|未(?:登录|认证|授权)|请先登录|密码(?:错误|不正确)"
        "|(?:令牌|密钥|凭[证据]|token|api ?key) ?(?:无效|错误|已?过期|已?失效)|无效的 ?(?:令牌|密钥|凭[证据]|token)"
        r"|認証(?:に失敗|エラー|が必要)|인증(?:에)? ?(?:실패|오류)|인증이 필요|ошибка (?:аутентификации|авторизации)"
        r"|не авторизован\w{0,2}|требуется авторизация"
    ),
    "permission denied": (
        f"权限(?:不足|不够|被拒绝|错误)|(?:没有|无){_NEAR}权限|无权|拒绝访问|访问被拒绝|禁止(?:访问|执行)|沒有權限|權限不足"
        "|不允许(?:访问|执行)|不在允许的(?:目录|路径)|[只仅](?:允许|支持)(?:执行)? ?(?:select|只读|查询)|只读模式"
        "|権限が(?:ありません|ない|不足)|アクセスが拒否|권한이 없|접근이 거부|доступ запрещ[её]н|отказано в доступе"
        "|недостаточно прав|нет (?:прав|доступа)"
    ),
    "timed out": "超时|逾時|タイムアウト|시간(?:이)? 초과|тайм-?аут|время ожидания",
    "connection failed": (
        f"无法连接|連線失敗|连接{_NEAR}(?:失败|被拒绝|错误|异常|断开|中断)|网络(?:请求)?(?:错误|异常|不可达)"
        "|接続(?:に失敗|できません|エラー)|ネットワークエラー|연결(?:에)? ?실패|연결할 수 없|네트워크 오류"
        "|не удалось (?:подключиться|соединиться)|ошибка (?:подключения|соединения|сети)"
    ),
    "service unavailable": (
        "服务(?:器)?(?:暂时)?不可用|(?:系统|服务器?)繁忙|服务器(?:内部)?(?:错误|异常)|サーバーエラー|서버 오류"
        r"|(?:сервис|сервер) (?:временно )?недоступен"
    ),
    "corrupted": r"损坏|損壞|破損|손상|поврежд[её]н\w{0,2}",
    "syntax error": "语法错误|語法錯誤|構文エラー|구문 오류|синтаксическая ошибка",
    "not found": (
        "不存在|未能?找到|找不到|没有?找到|无法找到|見つかりません(?:でした)?|存在しません|찾을 수 없|존재하지 않"
        r"|не найден\w{0,2}|не существует"
    ),
    "already exists": "已经?存在|(?:既|すで)に存在|이미 존재|уже существует",
    "is required": (
        "不能为空|不能為空|缺少|必填|未(?:提供|指定)|请(?:提供|指定|输入)|必須です|が必要です|を指定してください"
        r"|필수|필요합니다|обязател(?:ен|ьн\w{1,2})|не указан\w{0,2}"
    ),
    "must be": (
        "必须|必須|不能(?:超过|大于|小于|包含|为|是)|应该?[为是]|必要があります|[어여]야 합니다|долж(?:ен|н[аоы]) быть"
    ),
    "is invalid": (
        "无效|無效|非法|不合法|不正确|不支持|(?:参数|格式|类型|输入)(?:错误|有误|不对)|(?:验证|校验)失败"
        f"|超出{_NEAR}范围|越界|無効|不正な|正しくありません|範囲外|サポートされていません|잘못된|유효하지 않"
        r"|올바르지 않|지원하지 않|(?:неверн|некорректн|недопустим)\w{2,3}|не поддерживается"
    ),
    "status code": "状态码|狀態碼|ステータスコード|상태 코드",
    "success": r"成功|已(?:创建|添加|更新|删除|保存|发送|完成)|완료|성공|успешно",
    "failed": "失败|失敗(?:しました)?|出错了?|실패(?:했습니다)?",
    "error": "(?:发生|出现)?(?:错误|异常)|錯誤|エラー(?:が発生しました)?|오류(?:가 발생했습니다| 발생)?|ошибка",
    "unable to": "无法|無法|не удалось|невозможно",
}
# Spanish, Portuguese, French and German.
_LATIN_SCRIPT = {
    "rate limit exceeded": (
        "demasiadas (?:solicitudes|peticiones)|muitas (?:requisições|solicitações)|trop de requêtes|zu viele anfragen"
        "|l[ií]mite de (?:solicitudes|peticiones|requisições|requêtes)"
    ),
    "authentication failed": (
        "n(?:o|ão) (?:autorizad|autenticad)[oa]|non (?:autorisé|authentifié)e?|nicht (?:autorisiert|angemeldet)"
        "|(?:error|erro|falha) (?:de|na) autentica(?:ción|ção)|(?:erreur|échec) d'authentification"
        "|authentifizierung fehlgeschlagen|(?:token|credenciales|credenciais) inválid[oa]s?"
    ),
    "permission denied": (
        "(?:acceso|permiso) denegado|no tienes? permisos?|acesso negado|permissão negada|sem permissão"
        "|(?:accès|permission) refusée?|zugriff verweigert|keine berechtigung"
    ),
    "timed out": "tiempo de espera|tempo (?:limite|esgotado)|délai (?:d'attente )?dépassé|zeitüberschreitung",
    "connection failed": (
        "(?:error|erro|falha) (?:de|na) conex(?:ión|ão)|(?:no se pudo|não foi possível) conectar|erreur de connexion"
        "|impossible de se connecter|verbindung fehlgeschlagen|verbindungsfehler"
    ),
    "service unavailable": "servicio no disponible|serviço indisponível|service indisponible|dienst nicht verfügbar",
    "no results": "no se encontraron|nenhum resultado|aucun résultat|keine ergebnisse",
    "not found": (
        "n(?:o|ão) (?:encontrad[oa]|existe)|no se encontró|introuvable|non trouvée?|n'existe pas|nicht gefunden"
        "|existiert nicht"
    ),
    "already exists": "(?:ya|já) existe|existe déjà|existiert bereits",
    "is required": "es (?:obligatori|requerid)[oa]|é obrigatóri[oa]|est (?:requise?|obligatoire)|ist erforderlich",
    "must be": "debe ser|deve ser|doit être|muss",
    "is invalid": r"inválid[oa]s?|no (?:es )?válid[oa]|invalide|ungültig\w{0,2}",
    "error while": "error al|erro ao|falha ao|erreur lors|fehler beim?",
    "failed": "falló|falhou|a échoué|fehlgeschlagen",
    "error": "erro|erreur|fehler",
    "unable to": "no se pudo|não foi possível|impossible de",
}
_PUNCTUATION = {"：": ": ", "，": ", ", "。": ". ", "！": "! ", "（": " (", "）": ") "}
_LOOSE_SPACE = re.compile(r" +(?=[ :,.!\n]|$)|(?<![^\n]) +")
# Parts of the phrases above, for the quick test of a result without `isError`.
TELLING = re.compile(
    "[失错錯异不无無未没沒必超拒禁缺请仅只频存]|エラー|ません|오류|실패|없|잘못|шибк|[Нн]е|ão |nválid|ngült"
)


def in_english(text: str, sent: Sent) -> str:
    """`text` with each known phrase replaced. A phrase that the caller sent stays as it is, and so is no evidence."""
    start = text[:_MAX_TRANSLATED]
    pattern, meanings = _glossary(is_ascii=start.isascii())

    def translate(match: re.Match[str]) -> str:
        return match[0] if sent.has_text(match[0]) else f" {meanings[(match.lastindex or 1) - 1]} "

    translated = pattern.sub(translate, start, count=_MAX_PHRASES)
    if translated == start:
        return text
    return _LOOSE_SPACE.sub("", translated.translate(str.maketrans(_PUNCTUATION))) + text[_MAX_TRANSLATED:]


@cache
def _glossary(*, is_ascii: bool) -> tuple[re.Pattern[str], list[str]]:
    """A pattern with one group for each meaning."""
    pattern = rf"\b(?:{_groups(_LATIN_SCRIPT)})\b"
    if is_ascii:
        return re.compile(pattern, re.IGNORECASE), [*_LATIN_SCRIPT]
    return re.compile(f"{pattern}|{_groups(_OTHER_SCRIPTS)}", re.IGNORECASE), [*_LATIN_SCRIPT, *_OTHER_SCRIPTS]


def _groups(glossary: dict[str, str]) -> str:
    return "|".join(f"({phrases})" for phrases in glossary.values())
